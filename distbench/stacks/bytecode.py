"""Compiles a stack's bytecode, without which importing TensorFlow takes twice as long."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from distbench.system.files import require_room


def compile_bytecode(packages: Path, alike: Path | None, holding: tuple[int, ...]) -> None:
    """Where another stack has the very same source file, its bytecode is shared too: that is most of an install."""
    for cached in alike.rglob("__pycache__/*.pyc") if alike else ():
        assert alike is not None
        ours = packages / cached.relative_to(alike)
        source = f"{cached.name.partition('.')[0]}.py"
        with contextlib.suppress(OSError):
            if (ours.parent.parent / source).samefile(cached.parent.parent / source):
                ours.parent.mkdir(exist_ok=True)
                os.link(cached, ours)
    # Some packages carry files that do not compile, and are never imported.
    command = [sys.executable, "-I", "-m", "compileall", "-qq", "-j0", str(packages)]
    subprocess.run(command, capture_output=True, pass_fds=holding)
    require_room(packages)  # on a full disk, Python may leave bytecode that is cut short
