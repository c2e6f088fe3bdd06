"""Chooses the devices of a process with the code from `strategy_code`. No JAX computation may have run before."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence

import jax

from distbench.backends import gpus
from distbench.backends.framework import Distribution
from distbench.backends.jax import strategy_code
from distbench.backends.jax.distribution import JaxDistribution, execute
from distbench.core.errors import Skip
from distbench.core.schema import Devices
from distbench.core.strategies import CPU, GPU_VARIABLE, MULTIWORKER, TPU, TPU_VARIABLE, Strategy, WorkerSlot


def set_up(
    strategy: Strategy, addresses: Sequence[str], worker: int, slot: WorkerSlot | None
) -> tuple[Devices, Callable[[], Distribution]]:
    """Implements `Framework.set_up_devices`. It uses the GPUs if there are enough, and else the CPU."""
    _require_counterpart(strategy)
    build = functools.partial(JaxDistribution, strategy)
    if strategy.kind == TPU:
        return _set_up_tpu(), build
    own_gpu = slot.on_node if slot else worker
    on_gpus = gpus.runs_on_gpus(strategy, _gpu_count(strategy), slot.most_on_node if slot else strategy.replicas)
    execute(strategy_code.use_platform("cuda") if on_gpus else strategy_code.use_cpu(strategy))
    if strategy.kind == MULTIWORKER:
        execute(strategy_code.JOIN_CLUSTER, addresses=addresses, worker=worker, own_device=own_gpu if on_gpus else 0)
    if on_gpus and not _starts_on("gpu"):
        raise gpus.gpu_unseen("JAX")
    kind = "GPU" if on_gpus else "CPU"
    if strategy.kind == MULTIWORKER:
        gpu_of_worker = {worker: own_gpu} if slot else {index: index for index in range(strategy.workers)}
        names = tuple(f"worker {index}, {kind}:{gpu if on_gpus else 0}" for index, gpu in gpu_of_worker.items())
        return Devices(kind, names), build
    names = tuple(f"{kind}:{index}" for index in range(strategy.replicas))
    return Devices("logical CPU" if not on_gpus and len(names) > 1 else kind, names), build


def _require_counterpart(strategy: Strategy) -> None:
    if strategy.kind not in strategy_code.KINDS:
        raise Skip(f"only TensorFlow has the {strategy.kind} strategy")
    if strategy.loop:
        raise Skip("the custom loop runs only on TensorFlow, since it is built on tf.distribute")
    if strategy.communication and strategy.communication not in strategy_code.COMMUNICATION[strategy.kind]:
        raise Skip(f"only TensorFlow has the all-reduce +{strategy.communication}; JAX chooses its own")


def _gpu_count(strategy: Strategy) -> int:
    """Asks the driver, since JAX can neither change its platform nor join a cluster once it has looked for itself."""
    if strategy.device == CPU or not os.environ.get(GPU_VARIABLE):
        return 0
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise gpus.gpu_unseen("JAX") from None
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        raise gpus.gpu_unseen("JAX")
    return count.value


def _starts_on(platform: str) -> bool:
    try:
        return bool(jax.default_backend() == platform)
    except RuntimeError as error:
        print(error)
        return False


def _set_up_tpu() -> Devices:
    if (address := os.environ.get(TPU_VARIABLE, "")) != "local":
        found = f", not {address!r}, since JAX runs on the TPU's own host" if address else ""
        raise Skip(f"no TPU was named; set {TPU_VARIABLE} to local{found}")
    execute(strategy_code.use_platform("tpu"))
    if not _starts_on("tpu"):
        raise Skip(f"{TPU_VARIABLE} is set, but the stack's JAX finds no TPU; the log has its error")
    return Devices("TPU", tuple(f"TPU:{index}" for index in range(jax.device_count())))
