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
"""One pinned requirement for each package of a stack."""

_KERAS_DISTRIBUTIONS = (KERAS, KERAS_NIGHTLY)


@dataclass(frozen=True)
class Target:
    """The Python version and platform for which a lock is resolved."""

    python: str
    system: str
    distribution: str
    """The build of TensorFlow to install there, such as tensorflow-cpu."""

    def tensorflow(self, version: object) -> str:
        """The requirement that pins this target's build of TensorFlow to `version`."""
        return f"{self.distribution}=={version}"


# The target of the catalogue's locks. Any other machine resolves its own locks, keeping as many pins as it can.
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
    """Resolves requirements into a lock, with uv. `name` is used only in the error message.

    `tensorflow` and `keras` are requirements, and `keras` overrides TensorFlow's own bound on Keras. The pins in
    `prefer` are kept where possible. `as_of` excludes later uploads, so that without `keras`, TensorFlow gets the Keras
    that was the newest at that time.
    """
    # keras and keras-nightly install the same files, so the one that was not asked for is excluded.
    unwanted = [
        f"{each}; sys_platform == 'never'" for each in _KERAS_DISTRIBUTIONS if keras and distribution_of(keras) != each
    ]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "wanted.in").write_text("\n".join(filter(None, [tensorflow, keras, *extra])))
        (folder / "overrides.in").write_text("\n".join([keras or "", *unwanted]))
        # uv keeps the pins that are already in its output file.
        (folder / "lock.txt").write_text("\n".join(pin for pin in prefer if " @ " not in pin))
        arguments: list[str | Path] = ["pip", "compile", "wanted.in", "--override=overrides.in", "-o", "lock.txt"]
        arguments += ["--no-header", "--no-annotate", "--python", sys.executable]
        if constraints:
            # Constraints could select an old version that has no wheel. --no-build keeps its build code from running.
            (folder / "constraints.in").write_text("\n".join(constraints))
            arguments += ["--constraint=constraints.in", "--no-build"]
        if target != this_machine():
            arguments += [f"--python-version={target.python}", "--python-platform=x86_64-manylinux_2_28"]
        if as_of:
            arguments.append(f"--exclude-newer={(as_of + timedelta(seconds=1)).isoformat()}")
        run_uv(arguments, folder=folder, failure=f"cannot resolve {name} for Python {target.python}")
        return read_lock(folder / "lock.txt")


def distribution_of(requirement: str) -> str:
    """The canonical name of the package in a requirement."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def is_tensorflow(distribution: str) -> bool:
    """Whether a canonical package name is any build of TensorFlow."""
    return DEFAULT_BACKEND.is_package(distribution)


def tensorflow_in(lock: Lock) -> str:
    """The lock's pin of TensorFlow, as a whole requirement."""
    return next(pin for pin in lock if is_tensorflow(distribution_of(pin)))


def keras_in(lock: Lock) -> str | None:
    """The lock's pin of Keras 3, as a whole requirement."""
    return next((pin for pin in lock if distribution_of(pin) in _KERAS_DISTRIBUTIONS), None)


def with_keras_2(lock: Lock, version: str) -> Lock:
    """Adds a pin of tf-keras to a lock, without resolving it.

    tf-keras needs only `tensorflow`. Resolving that would install a second build beside the one in the lock.
    """
    return tuple(sorted([*lock, f"{TF_KERAS}=={version}"]))


def read_lock(path: Path) -> Lock:
    lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
    return tuple(line for line in lines if line and not line.startswith(("#", "-")))


def pinned(lock: Lock, package: str) -> str | None:
    """The version to which a lock pins `package`, or None."""
    return next((pin.partition("==")[2] for pin in lock if pin.startswith(f"{package}==")), None)
