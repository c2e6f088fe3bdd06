"""Has Linux refuse any write of this process and its children outside some folders.

It stops what `programs.redirecting` cannot see, such as a shell command or a package's native code. It uses
Landlock, which needs no privileges: https://docs.kernel.org/userspace-api/landlock.html
"""

import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from distbench.runtime.process.children import LINUX

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38

# Writing a file, and removing, making or moving any kind of entry. The first version could not allow a move at all.
_CHANGES = 1 << 1 | sum(1 << bit for bit in range(4, 14))
_FIRST_VERSION = 2
_TRUNCATE, _VERSION_WITH_TRUNCATE = 1 << 14, 3


def confine_writes(folders: Iterable[Path]) -> bool:
    """Returns whether the kernel can do it. Threads that are already running are not confined."""
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION) if LINUX else 0
    if version < _FIRST_VERSION:
        return False
    access = _CHANGES | (_TRUNCATE if version >= _VERSION_WITH_TRUNCATE else 0)
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("=Q", access), ctypes.c_size_t(8), 0)
    for folder in filter(Path.is_dir, folders):
        descriptor = os.open(folder, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    is_confined: bool = libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_confined
