"""Whether this machine has a GPU, told without TensorFlow."""

import functools
import os
import subprocess

from distbench.records.schema import Record
from distbench.strategies import parse_strategy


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


def fell_back_to_cpu(record: Record) -> bool:
    on_cpu = record.devices is not None and "CPU" in record.devices.kind
    return on_cpu and not parse_strategy(record.strategy).device and expects_gpu()
