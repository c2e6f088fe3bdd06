"""Resolves a stack into plain `name==version` pins."""

import functools
import os
import platform
import re
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from packaging.utils import canonicalize_name

from distbench.backends import DEFAULT_BACKEND
from distbench.core.stack_names import KERAS, KERAS_NIGHTLY, TF_KERAS
from distbench.core.strategies import TPU_VARIABLE
from distbench.stacks.uv import run_uv
from distbench.system.machine import installs_for_gpu

Lock = tuple[str, ...]

_KERAS = (KERAS, KERAS_NIGHTLY)


@dataclass(frozen=True)
class Target:
    """What a lock is resolved for."""

    python: str
    system: str
    distribution: str

    def tensorflow(self, version: object) -> str:
        return f"{self.distribution}=={version}"


# The catalogue's locks. Any other machine resolves its own, keeping as many of their pins as it can.
LOCKED = Target("3.11", "linux-x86_64", "tensorflow-cpu")


@functools.cache
def this_machine() -> Target:
    system = f"{sys.platform}-{platform.machine()}"
    distribution = DEFAULT_BACKEND.package(
        linux_x86=system == LOCKED.system, gpu=installs_for_gpu(), tpu=os.environ.get(TPU_VARIABLE) == "local"
    )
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
    constraints: tuple[str, ...] = (),
) -> Lock:
    """`tensorflow` and `keras` are requirements. That of Keras overrides TensorFlow's own; without one, `as_of` gives
    TensorFlow the Keras of its day.
    """
    # Both distributions of Keras install the same files.
    unwanted = [f"{each}; sys_platform == 'never'" for each in _KERAS if keras and distribution_of(keras) != each]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "wanted.in").write_text("\n".join(filter(None, [tensorflow, keras, *extra])))
        (folder / "overrides.in").write_text("\n".join([keras or "", *unwanted]))
        # uv keeps the pins that it finds in its output.
        (folder / "lock.txt").write_text("\n".join(pin for pin in prefer if " @ " not in pin))
        arguments: list[str | Path] = ["pip", "compile", "wanted.in", "--override=overrides.in", "-o", "lock.txt"]
        arguments += ["--no-header", "--no-annotate", "--python", sys.executable]
        if constraints:  # they could lead to an old version without a wheel, whose build would have to run
            (folder / "constraints.in").write_text("\n".join(constraints))
            arguments += ["--constraint=constraints.in", "--no-build"]
        if target != this_machine():
            arguments += [f"--python-version={target.python}", "--python-platform=x86_64-manylinux_2_28"]
        if as_of:
            arguments.append(f"--exclude-newer={(as_of + timedelta(seconds=1)).isoformat()}")
        run_uv(arguments, folder=folder, failure=f"cannot resolve {name} for Python {target.python}")
        return read_lock(folder / "lock.txt")


def distribution_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def is_tensorflow(distribution: str) -> bool:
    return DEFAULT_BACKEND.is_package(distribution)


def tensorflow_in(lock: Lock) -> str:
    return next(pin for pin in lock if is_tensorflow(distribution_of(pin)))


def keras_in(lock: Lock) -> str | None:
    return next((pin for pin in lock if distribution_of(pin) in _KERAS), None)


def with_keras_2(lock: Lock, version: str) -> Lock:
    """tf-keras needs only `tensorflow`. Resolving that would install a second build beside the lock's own."""
    return tuple(sorted([*lock, f"{TF_KERAS}=={version}"]))


def read_lock(path: Path) -> Lock:
    lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
    return tuple(line for line in lines if line and not line.startswith(("#", "-")))


def pinned(lock: Lock, package: str) -> str | None:
    return next((pin.partition("==")[2] for pin in lock if pin.startswith(f"{package}==")), None)
