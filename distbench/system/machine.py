"""What this machine has to train with, told without TensorFlow."""

import contextlib
import functools
import os
import platform
import re
import subprocess
from pathlib import Path, PurePath

import psutil

from distbench.core.schema import Hardware, Record
from distbench.core.strategies import GPU_NODES_VARIABLE, parse_strategy


def nvidia_smi(*arguments: str) -> str:
    """What it prints; nothing if it is missing, fails or hangs."""
    if os.environ.get(GPU_NODES_VARIABLE) == "0":
        return ""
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
    return has_gpu() or os.environ.get(GPU_NODES_VARIABLE) == "1"


def _processor_name() -> str:
    """The name that asv gives it, which stored results are matched by. It is empty where the system has none."""
    if platform.system() == "Darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    found = re.search(r"(?m)^model name\s*:(.*)", Path("/proc/cpuinfo").read_text())
    return found[1].strip() if found else ""


@functools.cache
def hardware() -> Hardware:
    gpus = nvidia_smi("--query-gpu=name", "--format=csv,noheader").splitlines()
    return Hardware(
        platform.machine(), _processor_name(), os.cpu_count() or 1, tuple(sorted(set(map(str.strip, gpus))))
    )


def _limits(name: str) -> list[list[int]]:
    """The numbers in that file of this process's cgroup and of those around it. A container or a scheduler's job
    would see its whole machine otherwise.
    """
    own = PurePath("/")
    with contextlib.suppress(OSError):
        own = PurePath(Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
    found = []
    for group in (own, *own.parents):
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            found.append([int(word) for word in Path(f"/sys/fs/cgroup/{group}/{name}").read_text().split()])
    return found


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min([allowed, *(round(quota / period) for quota, period in _limits("cpu.max"))]), 1)


def memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for [limit] in _limits("memory.max"))])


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
