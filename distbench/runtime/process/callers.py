"""Tells the user's own code from that of Python, of the stack's packages and of distbench."""

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from distbench.system.paths import PACKAGE

FRAMEWORK_PACKAGES = frozenset(["keras", "tf_keras", "tensorflow", "jax", "jaxlib"])

DISTBENCH_FOLDERS = (f"{PACKAGE}{os.sep}", f"{Path(__file__).parents[2]}{os.sep}")
"""Where distbench is, and the link through which a stack imports it."""


@functools.cache
def package_folders() -> tuple[str, ...]:
    """The folders of the installed packages. Each ends in a separator."""
    return tuple(f"{each}{os.sep}" for each in site.getsitepackages())


@functools.cache
def installation_folders() -> tuple[str, ...]:
    """The folders of Python and of the installed packages. A project may share their prefix, as in /usr/src."""
    prefixes = sys.prefix, sys.base_prefix
    own = [Path(prefix, name) for prefix in prefixes for name in ("bin", "lib", "lib64")]
    return (*package_folders(), *(f"{each}{os.sep}" for each in [sysconfig.get_path("stdlib"), *own]))


def is_users(filename: str) -> bool:
    """Whether code with this file name is the user's own."""
    return not filename.startswith(("<", *installation_folders(), *DISTBENCH_FOLDERS))


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and those that called it, from the innermost."""
    while frame:
        yield frame
        frame = frame.f_back


def users_frame(frame: FrameType) -> FrameType | None:
    """The innermost of the callers that runs the user's own code."""
    return next((each for each in callers(frame) if is_users(each.f_code.co_filename)), None)
