"""Chooses the devices of a process, and builds the strategy on them with the code from `strategy_code`."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from distbench.backends.framework import Distribution
from distbench.backends.gpus import gpu_unseen, runs_on_gpus
from distbench.backends.tensorflow import patches, strategy_code
from distbench.backends.tensorflow.distribution import TensorFlowDistribution
from distbench.backends.tensorflow.parameter_server import ParameterServerDistribution
from distbench.core.errors import Skip
from distbench.core.schema import Devices
from distbench.core.strategies import (
    CPU,
    GPU_VARIABLE,
    MULTIWORKER,
    PARAMETER_SERVER,
    SHARDED,
    TPU,
    TPU_VARIABLE,
    Strategy,
    WorkerSlot,
)


def set_up(strategy: Strategy, worker: int, slot: WorkerSlot | None) -> tuple[Devices, Callable[[], Distribution]]:
    """Implements `Framework.set_up_devices`. It uses the GPUs if there are enough, and else the CPU."""
    if strategy.kind == SHARDED:
        raise Skip("Keras's ModelParallel needs the JAX backend, and this stack runs on TensorFlow")
    if strategy.kind == TPU:
        _require_tpu_address()
        tpu = _build(strategy, (), _execute(strategy_code.CONNECT_TO_TPU))
        return Devices("TPU", tuple(f"TPU:{index}" for index in range(tpu.replicas))), lambda: tpu
    if strategy.kind == PARAMETER_SERVER:
        return _set_up_parameter_server(strategy)
    indices = range(strategy.first_device, strategy.first_device + strategy.replicas)
    gpus = _usable_gpus(strategy, slot.most_on_node if slot else indices.stop)
    own_gpu = slot.on_node if slot else worker
    if gpus:
        tf.config.set_visible_devices(gpus[own_gpu : own_gpu + 1] if strategy.kind == MULTIWORKER else gpus, "GPU")
    else:
        _execute(strategy_code.use_cpu(strategy))
    kind = "GPU" if gpus else "CPU"
    if strategy.kind == MULTIWORKER:
        gpu_of_worker = {worker: own_gpu} if slot else {index: index for index in indices}
        names = tuple(f"worker {index}, {kind}:{gpu if gpus else 0}" for index, gpu in gpu_of_worker.items())
        # This strategy must be built before any operation runs, and importing a workload may run one.
        built = _build(strategy, names)
        return Devices(kind, names), lambda: built
    names = tuple(f"{kind}:{index}" for index in indices)
    is_logical = not gpus and indices.stop > 1
    return Devices("logical CPU" if is_logical else kind, names), functools.partial(_build, strategy, names)


def _set_up_parameter_server(strategy: Strategy) -> tuple[Devices, Callable[[], Distribution]]:
    if strategy.device == "gpu":
        raise Skip("a parameter server's workers share one process here, so they run only on the CPU")
    if strategy.compiles:
        raise Skip("XLA cannot compile a step whose variables are on a parameter server")
    patches.allow_own_batch_callbacks()
    namespace = _execute(strategy_code.use_cpu(strategy))
    # Connecting to the servers invalidates every tensor made before, and importing a workload may make one.
    built = eval(strategy_code.build_strategy(strategy, ()), namespace)
    distribution = ParameterServerDistribution(strategy, built, namespace["on_a_worker"])
    return Devices("CPU", tuple(f"worker {index}, CPU:0" for index in range(strategy.replicas))), lambda: distribution


def _execute(statements: list[str]) -> dict[str, Any]:
    """Runs statements from `strategy_code`, and returns the names that they have defined."""
    namespace = {"os": os, "tf": tf}
    exec("\n".join(statements), namespace)
    return namespace


def _build(strategy: Strategy, devices: Sequence[str], namespace: dict[str, Any] | None = None) -> Distribution:
    built = eval(strategy_code.build_strategy(strategy, devices), namespace or {"tf": tf})
    return TensorFlowDistribution(strategy, built)


def _usable_gpus(strategy: Strategy, needed: int) -> list[Any]:
    """Returns as many GPUs as are needed, or none if the case is to run on the CPU."""
    found = [] if strategy.device == CPU else tf.config.list_physical_devices("GPU")
    if not found and strategy.device != CPU and os.environ.get(GPU_VARIABLE):
        raise gpu_unseen("TensorFlow")
    if not runs_on_gpus(strategy, len(found), needed):
        return []
    # Without memory growth, the first of two processes that take turns would leave the other no memory.
    for gpu in found:
        tf.config.experimental.set_memory_growth(gpu, True)
    return list(found[:needed])


def _require_tpu_address() -> None:
    address = os.environ.get(TPU_VARIABLE, "")
    # TensorFlow would look up any other value as the name of a TPU, through the cloud's API.
    if address != "local" and not address.startswith("grpc://"):
        found = f", not {address!r}" if address else ""
        raise Skip(f"no TPU was named; set {TPU_VARIABLE} to local or to grpc://HOST:PORT{found}")
