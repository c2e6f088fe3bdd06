"""What this machine has to train with, told without TensorFlow."""

import contextlib
import functools
import os
import platform
import subprocess
from pathlib import Path

import psutil
from asv.util import get_cpu_info

from distbench.records.schema import Hardware, Record
from distbench.strategies import parse_strategy

# Set where stacks are installed for other machines that have GPUs, as on a cluster's login node.
GPU_NODES_VARIABLE = "DISTBENCH_GPU_NODES"


def nvidia_smi(*arguments: str) -> str:
    """What it prints; nothing if it is missing, fails or hangs."""
    try:
        done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout


@functools.cache
def has_gpu() -> bool:
    return "GPU " in nvidia_smi("-L")


def expects_gpu() -> bool:
    """There is one, and the user has not hidden it."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() not in ("", "-1") and has_gpu()


def installs_for_gpu() -> bool:
    return has_gpu() or bool(os.environ.get(GPU_NODES_VARIABLE))


@functools.cache
def hardware() -> Hardware:
    gpus = nvidia_smi("--query-gpu=name", "--format=csv,noheader").splitlines()
    return Hardware(platform.machine(), get_cpu_info(), os.cpu_count() or 1, tuple(sorted(set(map(str.strip, gpus)))))


def _container(name: str) -> list[int]:
    """The numbers in one of this process's cgroup files. A container sees its host's cores and memory otherwise."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # "max" is no limit
        return []


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container("cpu.max")
    return max(min(allowed, round(quota[0] / quota[1])), 1) if quota else allowed


def memory() -> int:
    return min([psutil.virtual_memory().total, *_container("memory.max")])


def is_short_of_memory() -> bool:
    """Whether the largest of our processes would not fit a few times over."""
    ours = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            ours = max(ours, child.memory_info().rss)
    return 4 * ours > min(memory(), psutil.virtual_memory().available + ours)


def fell_back_to_cpu(record: Record) -> bool:
    on_cpu = record.devices is not None and "CPU" in record.devices.kind
    return on_cpu and not parse_strategy(record.strategy).device and expects_gpu()
