"""The user's active environment as a stack. It is run in place, and nothing is installed or written there."""

import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.stack_names import (
    CURRENT,
    JAX,
    KERAS,
    KERAS_NIGHTLY,
    TENSORFLOW,
    TF_KERAS,
    Stack,
    marked,
    name_of,
    parse_pins,
)
from distbench.stacks.locks import is_tensorflow

_INSPECTION_SCRIPT = """
import importlib.util, json, sys
keras = importlib.util.find_spec("keras")
print(json.dumps([sys.version_info[:2], sys.path, keras and keras.origin]))
"""


def active_python() -> str:
    """The Python of the active virtual or conda environment, or else the one that runs distbench.

    They differ when distbench is installed as a tool, apart from the environment that the user has activated.
    """
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return f"{active}/bin/python" if active else sys.executable


def _inspect(python: str) -> tuple[list[int], list[str], str | None]:
    """Runs a Python, and returns its version, its import path and the file from which it would import Keras."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    try:
        done = subprocess.run(
            [python, "-B", "-c", _INSPECTION_SCRIPT], cwd="/", env=environment, capture_output=True, check=True
        )
        version, paths, keras = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.CalledProcessError, ValueError, IndexError):
        raise StackError(f"the active environment's Python, {python}, does not run") from None
    return version, list(filter(None, paths)), keras


def package_folders(python: str) -> list[str]:
    """The folders from which that Python imports packages."""
    return _inspect(python)[1]


def distributions_in(folders: list[str]) -> dict[str, importlib.metadata.Distribution]:
    """The packages installed in these folders, by canonical name. As in an import, the first folder wins."""
    found = reversed(list(importlib.metadata.distributions(path=folders)))
    return {canonicalize_name(each.name): each for each in found if each.name}


def current_stack(backend: str | None = None) -> Stack:
    """The active environment's stack. Its name changes with any package's version or any edit to Keras's files.

    Without `backend`, it is on TensorFlow, unless the environment has only JAX.
    """
    python = active_python()
    version, paths, keras_file = _inspect(python)
    packages = {name: each.version for name, each in distributions_in(paths).items()}
    tensorflow = next((version for name, version in packages.items() if is_tensorflow(name)), None)
    if not (backend or tensorflow or JAX in packages):
        raise StackError(
            f"the active environment, that of {python}, has no TensorFlow and no JAX, and distbench measures no other "
            "backend"
        )
    backend = backend or (JAX if JAX in packages and not tensorflow else TENSORFLOW)
    framework = packages.get(JAX) if backend == JAX else tensorflow
    keras_2 = backend == TENSORFLOW and os.environ.get("TF_USE_LEGACY_KERAS") == "1" and TF_KERAS in packages
    keras = next(
        (version for name, version in packages.items() if name in ([TF_KERAS] if keras_2 else [KERAS, KERAS_NIGHTLY])),
        None,
    )
    if not (framework and keras):
        lacking = "Keras" if framework else backend_of(backend).title
        raise StackError(f"the active environment, that of {python}, has no {lacking}")
    if version < [3, 11]:
        raise StackError("`current` needs Python 3.11 or later; give the output of `pip freeze` as a file in its place")
    pins = f"{TF_KERAS if keras_2 else KERAS}=={Version(keras).public},{backend}=={Version(framework).public}"
    keras_folder = Path(keras_file).parent if keras_file else None
    files = (keras_folder.parent if keras_folder.name == "api" else keras_folder).rglob("*.py") if keras_folder else ()
    identity = python, sorted(packages.items()), max((each.stat().st_mtime_ns for each in files), default=0)
    name = marked(name_of(parse_pins(pins)), CURRENT, hashlib.sha256(repr(identity).encode()).hexdigest())
    return Stack(name, "", "", datetime.now(UTC).isoformat(timespec="seconds"), None, source=python)
