"""This machine's processors, memory and GPUs, found without importing a framework."""

import contextlib
import functools
import os
import platform
import re
import subprocess
from pathlib import Path, PurePath

import psutil

from distbench.core.hardware import Hardware
from distbench.core.schema import Record
from distbench.core.strategies import GPU_NODES_VARIABLE, parse_strategy

_CPUINFO = Path("/proc/cpuinfo")


def nvidia_smi(*arguments: str) -> str:
    """Runs nvidia-smi and returns its output.

    The result is empty if the program is missing, fails or hangs, or if a cluster's jobs ask for no GPUs.
    """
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
    """Whether the machine has a GPU that the user has not hidden with CUDA_VISIBLE_DEVICES."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() not in ("", "-1") and has_gpu()


def installs_for_gpu() -> bool:
    """Whether stacks need GPU support, because this machine or the cluster's nodes have a GPU."""
    return has_gpu() or os.environ.get(GPU_NODES_VARIABLE) == "1"


def _processor() -> tuple[str, str]:
    """The processor's name and its generation. The name is spelt as by asv, since stored results are matched by it."""
    if platform.system() == "Darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip(), ""
    cpuinfo = _CPUINFO.read_text()
    return processor_in(cpuinfo), generation_in(cpuinfo)


def processor_in(cpuinfo: str) -> str:
    """The processor's name in the text of Linux's /proc/cpuinfo. It is empty if there is none."""
    found = re.search(r"(?m)^model name\s*:(.*)", cpuinfo)
    return found[1].strip() if found else ""


def generation_in(cpuinfo: str) -> str:
    """An x86 processor's family and model in the text of Linux's /proc/cpuinfo. It is empty for any other."""
    found = re.search(r"(?m)^cpu family\s*: (\d+)\nmodel\s*: (\d+)", cpuinfo)
    return f"family {found[1]}, model {found[2]}" if found else ""


@functools.cache
def hardware() -> Hardware:
    gpus = {name.strip() for name in nvidia_smi("--query-gpu=name", "--format=csv,noheader").splitlines()}
    name, generation = _processor()
    return Hardware(platform.machine(), name, os.cpu_count() or 1, tuple(sorted(gpus)), generation)


def _cgroup_limits(name: str) -> list[list[int]]:
    """Reads the numbers in the file `name` of this process's cgroup, and of each cgroup above it.

    Without these limits, a container or a scheduler's job would seem to have the whole machine.
    """
    own = PurePath("/")
    with contextlib.suppress(OSError):
        own = PurePath(Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
    found = []
    for group in (own, *own.parents):
        with contextlib.suppress(OSError, ValueError):  # the word "max" means that there is no limit
            found.append([int(word) for word in Path(f"/sys/fs/cgroup/{group}/{name}").read_text().split()])
    return found


def cores() -> int:
    """How many cores this process may use, given its CPU affinity and its cgroup's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min([allowed, *(round(quota / period) for quota, period in _cgroup_limits("cpu.max"))]), 1)


def memory() -> int:
    """How many bytes of memory this process may use, given its cgroup's limit."""
    return min([psutil.virtual_memory().total, *(limit for [limit] in _cgroup_limits("memory.max"))])


def is_short_of_memory() -> bool:
    """Whether memory has no room for four processes as large as the largest of this process's descendants."""
    largest = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            largest = max(largest, child.memory_info().rss)
    return 4 * largest > min(memory(), psutil.virtual_memory().available + largest)


def fell_back_to_cpu(record: Record) -> bool:
    """Whether a case ran on the CPU without asking for it, although this machine has a GPU."""
    on_cpu = record.devices is not None and "CPU" in record.devices.kind
    return on_cpu and not parse_strategy(record.strategy).device and expects_gpu()
