"""Resolves a stack into plain `name==version` pins."""

import functools
import os
import platform
import re
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from packaging.utils import canonicalize_name

from distbench.backends import BACKENDS, DEFAULT_BACKEND, backend_of
from distbench.backends.base import Backend
from distbench.core.stack_names import KERAS, KERAS_NIGHTLY, TENSORFLOW, TF_KERAS
from distbench.core.strategies import TPU_VARIABLE
from distbench.stacks import pythons
from distbench.stacks.local_packages import not_editable
from distbench.stacks.uv import run_uv
from distbench.system.machine import installs_for_gpu

Lock = tuple[str, ...]
"""One pinned requirement for each package of a stack."""

# A project's own lock pins this name too, as in python==3.12, if the stack would otherwise get another Python.
PYTHON = "python"

_KERAS_DISTRIBUTIONS = (KERAS, KERAS_NIGHTLY)


@dataclass(frozen=True)
class Target:
    """The Python version and platform for which a lock is resolved."""

    python: str
    system: str
    distribution: str
    """The build of the framework to install there, such as tensorflow-cpu or jax[cuda12]."""

    def framework(self, version: object) -> str:
        """The requirement that pins this target's build of the framework to `version`."""
        return f"{self.distribution}=={version}"

    def on(self, python: str) -> "Target":
        """The same platform with that Python."""
        return replace(self, python=python)


_LINUX_X86 = "linux-x86_64"


def catalogue_target(backend: str, version: str) -> Target:
    """The target of the catalogue's lock for this release of a framework.

    Any other machine resolves its own lock, keeping as many pins as it can.
    """
    python = next((each for each in sorted(pythons.RUNNABLE) if pythons.suits(each, backend, version)), pythons.HOST)
    return Target(python, _LINUX_X86, backend_of(backend).package(linux_x86=True, gpu=False, tpu=""))


@functools.cache
def this_machine(backend: str = TENSORFLOW) -> Target:
    system = f"{sys.platform}-{platform.machine()}"
    distribution = backend_of(backend).package(
        linux_x86=system == _LINUX_X86, gpu=installs_for_gpu(), tpu=os.environ.get(TPU_VARIABLE, "")
    )
    return Target(pythons.HOST, system, distribution)


def resolve(
    name: str,
    target: Target,
    *,
    framework: str,
    keras: str | None,
    extra: tuple[str, ...] = (),
    prefer: Lock = (),
    as_of: datetime | None = None,
    constraints: tuple[str, ...] = (),
    wheels_only: Collection[str] = (),
) -> Lock:
    """Resolves requirements into a lock, with uv. `name` is used only in the error message.

    `framework` and `keras` are requirements, and `keras` overrides TensorFlow's own bound on Keras. The pins in
    `prefer` are kept where possible. `as_of` excludes later uploads, so that without `keras`, TensorFlow gets the Keras
    that was the newest at that time. The packages in `wheels_only`, which may be ":all:", are never built.
    """
    backend = _backend_in(framework)
    here = this_machine(backend.name)
    # keras and keras-nightly install the same files, so the one that was not asked for is excluded.
    unwanted = [
        f"{each}; sys_platform == 'never'" for each in _KERAS_DISTRIBUTIONS if keras and distribution_of(keras) != each
    ]
    arguments: list[str | Path] = ["pip", "compile", "wanted.in", "--override=overrides.in", "-o", "lock.txt"]
    arguments += ["--constraint=constraints.in", "--no-header", "--no-annotate", *link_options(framework)]
    arguments += [f"--only-binary={each}" for each in wheels_only]
    # uv would otherwise keep what it has learnt from a folder until its pyproject.toml or setup.py changes.
    arguments += [f"--refresh-package={distribution_of(each)}" for each in extra if "file:" in each]
    if backend.name != TENSORFLOW:
        extra, prefer = _as_build(extra, TENSORFLOW), _as_build(prefer, TENSORFLOW)
    elif extra and distribution_of(framework) != TENSORFLOW:
        # A package such as tensorflow-text requires the build called `tensorflow`. It must be the same release, and
        # is then left out, since both builds install the same files.
        release = re.search(r"==(\d[\d.]*)$", framework)
        constraints += (f"{TENSORFLOW}=={release[1]}",) if release else ()
        arguments.append(f"--no-emit-package={TENSORFLOW}")
    if target.on(pythons.HOST) != here:
        arguments += ["--python", sys.executable, "--python-platform=x86_64-manylinux_2_28"]
    else:
        arguments += ["--python", pythons.installed(target.python) or sys.executable]
    if target != here:
        arguments.append(f"--python-version={target.python}")
    if as_of:
        arguments.append(f"--exclude-newer={(as_of + timedelta(seconds=1)).isoformat()}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "wanted.in").write_text("\n".join(filter(None, [framework, keras, *backend.companions, *extra])))
        (folder / "overrides.in").write_text("\n".join([keras or "", *unwanted]))
        (folder / "constraints.in").write_text("\n".join(constraints))
        # uv keeps the pins that are already in its output file.
        (folder / "lock.txt").write_text("\n".join(pin for pin in prefer if " @ " not in pin))
        run_uv(arguments, folder=folder, failure=f"cannot resolve {name} for Python {target.python}")
        lock = read_lock(folder / "lock.txt")
    if backend.name == TENSORFLOW:
        return lock
    # Beside another framework, TensorFlow only prepares data, and must leave the accelerators alone.
    return _as_build(lock, DEFAULT_BACKEND.package(linux_x86=target.system == _LINUX_X86, gpu=False, tpu=""))


def _as_build(requirements: tuple[str, ...], build: str) -> tuple[str, ...]:
    """The requirements, with `build` in the place of any release of TensorFlow from the package index."""
    return tuple(
        re.sub(r"^[\w.-]+(\[.*?\])?", build, each)
        if is_tensorflow(name := distribution_of(each)) and name.startswith(TENSORFLOW) and "@" not in each
        else each
        for each in requirements
    )


def link_options(framework: str) -> list[str]:
    """The options with which uv finds the dependencies of this requirement's build of a framework."""
    return [f"--find-links={page}" for page in _backend_in(framework).wheel_pages(distribution_of(framework))]


def _backend_in(framework: str) -> Backend:
    return next(each for each in BACKENDS if each.is_package(distribution_of(framework)))


def distribution_of(requirement: str) -> str:
    """The canonical name of the package in a requirement."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def is_tensorflow(distribution: str) -> bool:
    """Whether a canonical package name is any build of TensorFlow."""
    return DEFAULT_BACKEND.is_package(distribution)


def framework_in(lock: Lock, backend: str) -> str:
    """The lock's pin of that backend's framework, as a whole requirement."""
    return next(pin for pin in lock if backend_of(backend).is_package(distribution_of(pin)))


def keras_in(lock: Lock) -> str | None:
    """The lock's pin of Keras 3, as a whole requirement."""
    return next((pin for pin in lock if distribution_of(pin) in _KERAS_DISTRIBUTIONS), None)


def with_keras_2(lock: Lock, version: str) -> Lock:
    """Adds a pin of tf-keras to a lock, without resolving it.

    tf-keras needs only `tensorflow`. Resolving that would install a second build beside the one in the lock.
    """
    return tuple(sorted([*(pin for pin in lock if distribution_of(pin) != TF_KERAS), f"{TF_KERAS}=={version}"]))


def is_framework(distribution: str, backend: str = TENSORFLOW) -> bool:
    """Whether a canonical package name is any Keras or that backend's framework, which a stack's name settles."""
    return distribution in (*_KERAS_DISTRIBUTIONS, TF_KERAS) or backend_of(backend).is_package(distribution)


def other_pins(lock: Lock, backend: str) -> Lock:
    """The lock's pins, apart from those of Keras, that backend's framework and Python."""
    return tuple(pin for pin in lock if not is_framework(name := distribution_of(pin), backend) and name != PYTHON)


def read_lock(path: Path) -> Lock:
    lines = (not_editable(line.strip()) for line in path.read_text(encoding="utf-8").splitlines())
    return tuple(line for line in lines if line and not line.startswith(("#", "-")))


def pinned(lock: Lock, package: str) -> str | None:
    """The version to which a lock pins `package`, or None."""
    return next((pin.partition("==")[2] for pin in lock if pin.startswith(f"{package}==")), None)
