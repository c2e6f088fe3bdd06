"""Resolves a stack into plain `name==version` pins."""

import functools
import os
import platform
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from distbench.stacks.machine import has_gpu
from distbench.stacks.names import TF_KERAS
from distbench.stacks.uv import run_uv
from distbench.strategies import TPU_VARIABLE

Lock = tuple[str, ...]


@dataclass(frozen=True)
class Target:
    """What a lock is resolved for."""

    python: str
    system: str
    distribution: str


# The catalogue's locks. Any other machine resolves its own, keeping as many of their pins as it can.
LOCKED = Target("3.11", "linux-x86_64", "tensorflow-cpu")


@functools.cache
def this_machine() -> Target:
    system = f"{sys.platform}-{platform.machine()}"
    if system != LOCKED.system:
        distribution = "tensorflow"  # tensorflow-cpu has no wheels for Arm
    elif os.environ.get(TPU_VARIABLE) == "local":
        distribution = "tensorflow-tpu"
    else:
        distribution = "tensorflow[and-cuda]" if has_gpu() else "tensorflow-cpu"
    return Target(f"{sys.version_info.major}.{sys.version_info.minor}", system, distribution)


def resolve(
    name: str,
    target: Target,
    *,
    tensorflow: str,
    keras: str | None,
    extra: tuple[str, ...] = (),
    prefer: Lock = (),
    as_of: datetime | None = None,
) -> Lock:
    """A Keras pin overrides TensorFlow's bound. Without one, `as_of` gives TensorFlow the Keras of its day."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "wanted.in").write_text("\n".join([f"{target.distribution}=={tensorflow}", *extra]))
        (folder / "overrides.in").write_text(f"keras=={keras}" if keras else "")
        (folder / "lock.txt").write_text("\n".join(prefer))  # uv keeps the pins that it finds in its output
        arguments: list[str | Path] = [
            "pip",
            "compile",
            "wanted.in",
            "--override=overrides.in",
            "-o",
            "lock.txt",
        ]
        arguments += ["--no-header", "--no-annotate", "--python", sys.executable]
        if target != this_machine():
            arguments += [f"--python-version={target.python}", "--python-platform=x86_64-manylinux_2_28"]
        if as_of:
            arguments.append(f"--exclude-newer={(as_of + timedelta(seconds=1)).isoformat()}")
        run_uv(arguments, folder=folder, failure=f"cannot resolve {name} for Python {target.python}")
        return read_lock(folder / "lock.txt")


def with_keras_2(lock: Lock, version: str) -> Lock:
    """tf-keras needs only `tensorflow`. Resolving that would install a second build beside the lock's own."""
    return tuple(sorted([*lock, f"{TF_KERAS}=={version}"]))


def read_lock(path: Path) -> Lock:
    lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
    return tuple(line for line in lines if line and not line.startswith(("#", "-")))


def pinned(lock: Lock, package: str) -> str | None:
    return next((pin.partition("==")[2] for pin in lock if pin.startswith(f"{package}==")), None)
