"""Sets up a process's devices, and builds the TensorFlow strategy for a strategy's name."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from distbench.records.schema import Devices
from distbench.strategies import SINGLE, Strategy

_BUILDERS: dict[str, Callable[[Devices], Any]] = {
    SINGLE: lambda devices: tf.distribute.get_strategy(),
    "mirrored": lambda devices: tf.distribute.MirroredStrategy(list(devices.names)),
}


def configure(strategy: Strategy) -> Devices:
    """Real GPUs when there are enough, else the CPU. It must run before any TensorFlow operation."""
    gpus = tf.config.list_physical_devices("GPU")
    count = strategy.replicas
    if len(gpus) >= count:
        tf.config.set_visible_devices(gpus[:count], "GPU")
        return Devices("GPU", tuple(f"GPU:{index}" for index in range(count)))
    tf.config.set_visible_devices([], "GPU")
    if count > 1:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    return Devices("logical CPU" if count > 1 else "CPU", tuple(f"CPU:{index}" for index in range(count)))


def build_strategy(strategy: Strategy, devices: Devices) -> Any:
    return _BUILDERS[strategy.kind](devices)
