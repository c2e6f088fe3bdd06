"""Chooses the Python on which a stack runs, and gets it through uv. A Python is named by its minor version."""

import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.stack_names import Stack
from distbench.stacks.uv import run_uv

HOST = f"{sys.version_info.major}.{sys.version_info.minor}"

# The Pythons on which distbench's own code runs inside a stack, in order of preference. Every release in the catalogue
# has wheels for 3.12.
RUNNABLE = tuple(dict.fromkeys([HOST, "3.12", "3.11", "3.13", "3.14"]))

# TensorFlow has wheels for these too, so a project may use them.
OLDER = ("3.10", "3.9")


@functools.cache
def installed(python: str) -> str | None:
    """The path of an interpreter of that version on this machine, or None."""
    if python == HOST:
        return sys.executable
    if python not in RUNNABLE:
        return None
    # `uv python find` would give up at the first shim of a version manager that has no Python behind it.
    uv = functools.partial(run_uv, folder=Path("/"), failure=f"cannot look for Python {python}", quiet=False)
    listed = json.loads(uv(["python", "list", f"cpython@{python}", "--only-installed", "--output-format=json"]))
    if not (paths := [each["path"] for each in listed if each["variant"] == "default"]):
        return None
    return uv(["python", "find", "--no-project", paths[0]]).strip()  # This looks behind a shim.


def installed_first() -> Iterator[str]:
    """Every Python that a project may use, beginning with those that this machine has. It looks only when it must."""
    yield from filter(installed, RUNNABLE)
    yield from (each for each in (*RUNNABLE, *OLDER) if not installed(each))


def suits(python: str, backend: str, version: str) -> bool:
    """Whether a stack with this release of the backend's framework runs on that Python.

    The version is empty for a nightly or a local wheel, which is a stack only if it fits the host's Python.
    """
    if not version:
        return python == HOST
    return python in RUNNABLE and backend_of(backend).has_wheel(Version(version).release, Version(python).release)


def python_for(*stacks: Stack) -> str:
    """The Python for these stacks: the host's if it suits them all, or else another.

    If none suits them all, it is the one for the first.
    """
    suitable = [python for python in RUNNABLE if all(suits(python, each.backend, each.framework) for each in stacks)]
    if not suitable:
        return python_for(stacks[0]) if len(stacks) > 1 else HOST
    return next(filter(installed, suitable), suitable[0])


def interpreter(python: str, stack: str) -> str:
    """The path of an interpreter of that version for a stack. uv downloads one if this machine has none."""
    if not installed(python):
        failure = (
            f"{stack} needs Python {python}, which is not installed and cannot be downloaded; put python{python} on "
            "PATH, and run again"
        )
        run_uv(["python", "install", "--no-bin", python], folder=Path("/"), failure=failure)
        installed.cache_clear()
    if path := installed(python):
        return path
    raise StackError(f"{stack} needs Python {python}, which uv's settings keep it from using; put one on PATH")
