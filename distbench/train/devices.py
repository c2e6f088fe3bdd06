"""Sets up a process's devices, and builds the TensorFlow strategy for a strategy's name."""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from distbench.errors import Skip
from distbench.records.schema import Devices
from distbench.strategies import CENTRAL_STORAGE, MIRRORED, MULTIWORKER, ONE_DEVICE, SINGLE, TPU, TPU_VARIABLE, Strategy
from distbench.train.protocol import GPU_VARIABLE, Seat

_CROSS_DEVICE_OPS = {
    "nccl": tf.distribute.NcclAllReduce,
    "hierarchical": tf.distribute.HierarchicalCopyAllReduce,
    "reduce-to-one": tf.distribute.ReductionToOneDevice,
}


def _mirrored(strategy: Strategy, names: list[str]) -> Any:
    operation = _CROSS_DEVICE_OPS[strategy.communication]() if strategy.communication else None
    return tf.distribute.MirroredStrategy(names, cross_device_ops=operation)


def _multiworker(strategy: Strategy) -> Any:
    implementation = tf.distribute.experimental.CommunicationImplementation[(strategy.communication or "auto").upper()]
    options = tf.distribute.experimental.CommunicationOptions(implementation=implementation)
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


_BUILDERS: dict[str, Callable[[Strategy, list[str]], Any]] = {
    SINGLE: lambda strategy, names: tf.distribute.get_strategy(),
    ONE_DEVICE: lambda strategy, names: tf.distribute.OneDeviceStrategy(names[0]),
    MIRRORED: _mirrored,
    CENTRAL_STORAGE: lambda strategy, names: tf.distribute.experimental.CentralStorageStrategy(names, "CPU:0"),
}


def configure(strategy: Strategy, worker: int = 0, seat: Seat | None = None) -> tuple[Devices, Callable[[], Any]]:
    """The devices, and what builds the strategy on them. It must run before any TensorFlow operation."""
    if strategy.kind == TPU:
        tpu = _connect_to_tpu()
        return Devices("TPU", tuple(f"TPU:{index}" for index in range(tpu.num_replicas_in_sync))), lambda: tpu
    wanted = range(strategy.first_device, strategy.first_device + strategy.replicas)
    gpus = _usable_gpus(strategy, seat.most_on_node if seat else wanted.stop)
    if strategy.kind == MULTIWORKER:
        own = seat.on_node if seat else worker
        tf.config.set_visible_devices(gpus[own : own + 1], "GPU")
        places = {worker: own} if seat else {index: index for index in wanted}
        names = (f"worker {index}, {f'GPU:{gpu}' if gpus else 'CPU:0'}" for index, gpu in places.items())
        devices = Devices("GPU" if gpus else "CPU", tuple(names))
        built = _multiworker(strategy)  # even importing a workload may run an operation, which is too late
        return devices, lambda: built
    tf.config.set_visible_devices(gpus, "GPU")
    logical = not gpus and wanted.stop > 1
    if logical:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * wanted.stop)
    kind = "GPU" if gpus else "CPU"
    devices = Devices("logical CPU" if logical else kind, tuple(f"{kind}:{index}" for index in wanted))
    return devices, lambda: _BUILDERS[strategy.kind](strategy, list(devices.names))


def _usable_gpus(strategy: Strategy, needed: int) -> list[Any]:
    """As many as are needed, or none, which leaves the CPU."""
    gpus = [] if strategy.device == "cpu" else tf.config.list_physical_devices("GPU")
    if not gpus and strategy.device != "cpu" and os.environ.get(GPU_VARIABLE):
        raise Skip(
            "this machine has a GPU, but the stack's TensorFlow sees none; `distbench doctor --stack` may say why, "
            "and an empty CUDA_VISIBLE_DEVICES runs on the CPU"
        )
    if len(gpus) >= needed:
        for gpu in gpus:  # or the first of two processes that take turns would leave the other no memory
            tf.config.experimental.set_memory_growth(gpu, True)
        return list(gpus[:needed])
    have = f"it needs {needed} GPU{'s' * (needed > 1)}, and there {'is' if len(gpus) == 1 else 'are'} {len(gpus)}"
    if strategy.communication == "nccl":
        raise Skip(f"NCCL has no CPU kernel: {have}")
    if strategy.device == "gpu":
        raise Skip(have)
    return []


def _connect_to_tpu() -> Any:
    address = os.environ.get(TPU_VARIABLE, "")
    if address != "local" and not address.startswith("grpc://"):  # a mere name is looked up through the cloud
        found = f", not {address!r}" if address else ""
        raise Skip(f"no TPU was named; set {TPU_VARIABLE} to local or to grpc://HOST:PORT{found}")
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=address)
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    return tf.distribute.TPUStrategy(resolver)
