"""Compiles a stack's bytecode, without which importing TensorFlow takes twice as long."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path


def compile_bytecode(packages: Path, alike: Path | None) -> None:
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
    subprocess.run([sys.executable, "-I", "-m", "compileall", "-qq", "-j0", packages], capture_output=True)
