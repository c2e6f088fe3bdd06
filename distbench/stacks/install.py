"""Installs each stack once into the cache, and frees the cache."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from distbench.backends import backend_of
from distbench.backends.base import Backend
from distbench.core.errors import StackError, WorkloadError
from distbench.core.schema import Commit
from distbench.core.stack_names import KERAS, KERAS_NIGHTLY, TENSORFLOW, TF_KERAS, Stack
from distbench.core.strategies import GPU_VARIABLE
from distbench.stacks import locks
from distbench.stacks.bridge import bridge
from distbench.stacks.bytecode import compile_bytecode
from distbench.stacks.current import distributions_in, package_folders
from distbench.stacks.uv import run_uv, without_secrets
from distbench.system.cache import cache_dir
from distbench.system.files import locked, write_atomically
from distbench.system.machine import expects_gpu
from distbench.system.sharing import shared_turn

# This file is written last. A folder without it is an interrupted install, and is built again.
_READY_FILE = "distbench-lock.txt"

# What `clean` removes. The stacks added to this machine's catalogue stay, since results refer to them.
_DISPOSABLE = ("stacks", "builds", "repositories", "uv", "bridges", "logs", "checks", "vega", "slurm", "locks")

_SITE_PACKAGES = "lib/*/site-packages"


@dataclass(frozen=True)
class Installed:
    """A stack, and the folder of the environment in which it is installed."""

    stack: Stack
    folder: Path

    @property
    def backend(self) -> Backend:
        return backend_of(self.stack.name)

    @property
    def python(self) -> Path:
        return Path(self.stack.source or "") if self.stack.is_current else self.folder / "bin" / "python"

    @property
    def is_ready(self) -> bool:
        return (self.folder / _READY_FILE).is_file() and self.python.exists()

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The environment variables for running this stack's Python, starting from `base`.

        Secrets are removed, and so are variables that would bring in other packages, another Keras or a cluster.
        """
        dropped = ("PYTHONHOME", GPU_VARIABLE, *self.backend.cleared_variables)
        switches = {GPU_VARIABLE: expects_gpu(), "PYTHONDONTWRITEBYTECODE": self.stack.is_current}
        return {name: value for name, value in without_secrets(base).items() if name not in dropped} | {
            **{name: "1" for name, on in switches.items() if on},
            "PATH": os.pathsep.join([str(self.python.parent), base.get("PATH", os.defpath)]),
            "PYTHONPATH": str(bridge()),
            "PYTHONHASHSEED": "0",
            **self.backend.environment(keras_2=self.stack.is_keras_2),
        }

    def _distributions(self) -> dict[str, importlib.metadata.Distribution]:
        paths = [str(path) for path in self.folder.glob(_SITE_PACKAGES)]
        return distributions_in(package_folders(str(self.python)) if self.stack.is_current else paths)

    def packages(self) -> dict[str, str]:
        """The version of each installed package, by canonical name."""
        return {name: each.version for name, each in sorted(self._distributions().items())}

    def note(self) -> str | None:
        """A remark for the user if the stack's Keras is outside the range that its TensorFlow requires."""
        keras, tensorflow = self.stack.keras, self._tensorflow()
        for each in map(Requirement, tensorflow.requires or []) if keras and not self.stack.is_keras_2 else ():
            if each.name == KERAS and not each.specifier.contains(keras, prereleases=True):
                return f"Keras {keras} overrides TensorFlow {tensorflow.version}'s bound, keras{each.specifier}"
        return None

    def _tensorflow(self) -> importlib.metadata.Distribution:
        return next(each for name, each in self._distributions().items() if locks.is_tensorflow(name))

    def tensorflow_commit(self) -> Commit | None:
        """The commit from which the stack's TensorFlow was built, or None if that is unknown.

        Finding out means importing TensorFlow, so the answer is cached for all stacks with the same wheel.
        """
        tensorflow = self._tensorflow()
        wheel = repr(
            [tensorflow.name, tensorflow.version, tensorflow.read_text("direct_url.json"), self._custom_tensorflow]
        )
        path = cache_dir() / "stacks" / f"{hashlib.sha256(wheel.encode()).hexdigest()[:16]}.commit"
        if not path.is_file():
            command = [str(self.python), "-P", "-c", self.backend.commit_script]
            done = subprocess.run(command, env=self.environment(os.environ), capture_output=True, text=True)
            if done.returncode:
                return None
            write_atomically(path, done.stdout)
        if not (match := re.search(r"(?:-g|^)([0-9a-f]{7,40})(?:-dirty)?$", path.read_text(), re.MULTILINE)):
            return None
        return Commit(match[1], url="" if self._custom_tensorflow else f"{self.backend.commit_address}{match[1]}")

    @property
    def _custom_tensorflow(self) -> str | None:
        """A name for the TensorFlow if it is the user's own wheel or the active environment's, or else None."""
        wheel_parts = (part for part in self.stack.name.split(",") if part.startswith(f"{TENSORFLOW}@"))
        return self.stack.name if self.stack.is_current else next(wheel_parts, None)


def in_place(stack: Stack) -> Installed:
    """The `current` stack, which is already installed in the user's active environment."""
    return Installed(stack, Path(stack.source or "").parents[1])


def install(
    stack: Stack, lock: locks.Lock, extra: tuple[str, ...] = (), announce: Callable[[str], None] = print
) -> Installed:
    """Installs a stack into the cache, unless it is there already.

    `extra` are the packages that the workloads require. Each set of them gets its own copy of the stack.
    """
    _check_requirements(extra)
    if stack.is_current:
        return in_place(stack)
    target = locks.this_machine()
    identity = json.dumps([lock, extra, vars(target), sys.base_prefix])
    folder = cache_dir() / "stacks" / f"{stack.name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    installed = Installed(stack, folder)
    if installed.is_ready:
        return installed
    with shared_turn(), locked(Path(f"{folder}.lock")) as file_lock:
        if installed.is_ready:
            return installed
        announce(f"installing {stack.name}")
        if extra or target != locks.LOCKED:
            name = " with ".join([stack.name, *extra])
            tensorflow = target.tensorflow(stack.tensorflow) if stack.tensorflow else locks.tensorflow_in(lock)
            keras = locks.keras_in(lock)
            lock = locks.resolve(name, target, tensorflow=tensorflow, keras=keras, extra=extra, prefer=lock)
            lock = locks.with_keras_2(lock, stack.keras) if stack.is_keras_2 else lock
        shutil.rmtree(folder, ignore_errors=True)
        try:
            _build(installed, lock, (file_lock,))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return installed


def _build(installed: Installed, lock: locks.Lock, held_locks: tuple[int, ...]) -> None:
    """Creates the stack's virtual environment and installs the pins into it.

    The subprocesses inherit the file locks in `held_locks`. If distbench is killed, the next install then cannot begin
    while they are still writing.
    """
    folder = installed.folder
    uv = functools.partial(run_uv, failure=f"cannot install {installed.stack.name}", held_locks=held_locks)
    uv(["venv", "--no-project", "--python", sys.executable, folder], folder=folder.parent)
    pins = folder / "pins.txt"
    write_atomically(pins, "\n".join(lock) + "\n")
    uv(["pip", "install", "--python", installed.python, "--no-deps", "-r", pins], folder=folder)
    [packages] = folder.glob(_SITE_PACKAGES)
    compile_bytecode(packages, _most_similar_packages(lock), held_locks)
    pins.replace(folder / _READY_FILE)


def _most_similar_packages(lock: locks.Lock) -> Path | None:
    """The site-packages folder of the installed stack that shares the most pins with `lock`.

    A stack with the same TensorFlow is preferred to any other.
    """
    tensorflow = locks.tensorflow_in(lock)
    shared = {ready: set(locks.read_lock(ready)) & set(lock) for ready in cache_dir().glob(f"stacks/*/{_READY_FILE}")}
    best = max(shared, key=lambda ready: (tensorflow in shared[ready], len(shared[ready])), default=None)
    return best and next(best.parent.glob(_SITE_PACKAGES), None)


def _check_requirements(extra: tuple[str, ...]) -> None:
    """Rejects a workload's requirement that is malformed, or that names Keras or TensorFlow."""
    for text in extra:
        try:
            name = canonicalize_name(Requirement(text).name)
        except InvalidRequirement:
            raise WorkloadError(f"requires holds {text!r}, which is not a package requirement") from None
        if name in (KERAS, KERAS_NIGHTLY, TF_KERAS) or locks.is_tensorflow(name):
            raise WorkloadError(f"requires cannot hold {text!r}: the stack under test provides {name}")


def installed_names() -> set[str]:
    """The names of the stacks that are fully installed in the cache."""
    return {ready.parent.name.rpartition("-")[0] for ready in cache_dir().glob(f"stacks/*/{_READY_FILE}")}


@contextlib.contextmanager
def cache_in_use(mode: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Locks the cache against `clean`, since a stack that is removed during a run would be recorded as crashing."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(locked(cache_dir() / "in-use", mode))
        except BlockingIOError:
            raise StackError("another distbench or asv run is using the cache; clean it afterwards") from None
        yield


def clean() -> int:
    """Removes the installed stacks, their downloads, the logs and the cached checks. Returns the bytes freed."""
    with cache_in_use(fcntl.LOCK_EX | fcntl.LOCK_NB):
        folders = [cache_dir() / name for name in _DISPOSABLE if (cache_dir() / name).is_dir()]
        stats = (path.lstat() for folder in folders for path in folder.rglob("*"))
        freed = sum({stat.st_ino: stat.st_size for stat in stats}.values())  # Hard links count once.
        for ready in cache_dir().glob(f"stacks/*/{_READY_FILE}"):
            ready.unlink()
        for folder in folders:
            shutil.rmtree(folder)
    return freed
