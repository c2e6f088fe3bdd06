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
from distbench.system.sharing import busy

# Written last: a folder without it was cut short, and is built again.
_READY = "distbench-lock.txt"

# What `clean` removes. The stacks added to this machine's catalogue stay, since results refer to them.
_DISPOSABLE = ("stacks", "builds", "repositories", "uv", "bridges", "logs", "checks", "vega", "slurm", "locks")

_PACKAGES = "lib/*/site-packages"


@dataclass(frozen=True)
class Installed:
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
        return (self.folder / _READY).is_file() and self.python.exists()

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, less what would put other packages, another Keras or a cluster in the stack's place."""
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
        paths = [str(path) for path in self.folder.glob(_PACKAGES)]
        return distributions_in(package_folders(str(self.python)) if self.stack.is_current else paths)

    def packages(self) -> dict[str, str]:
        return {name: each.version for name, each in sorted(self._distributions().items())}

    def note(self) -> str | None:
        """Says so when the Keras pin overrides TensorFlow's own bound on Keras."""
        keras, tensorflow = self.stack.keras, self._tensorflow()
        for each in map(Requirement, tensorflow.requires or []) if keras and not self.stack.is_keras_2 else ():
            if each.name == KERAS and not each.specifier.contains(keras, prereleases=True):
                return f"Keras {keras} overrides TensorFlow {tensorflow.version}'s bound, keras{each.specifier}"
        return None

    def _tensorflow(self) -> importlib.metadata.Distribution:
        return next(each for name, each in self._distributions().items() if locks.is_tensorflow(name))

    def tensorflow_commit(self) -> Commit | None:
        """Only importing it tells, so the answer is kept for every stack with the same wheel."""
        tensorflow = self._tensorflow()
        wheel = repr([tensorflow.name, tensorflow.version, tensorflow.read_text("direct_url.json"), self._own_wheel])
        path = cache_dir() / "stacks" / f"{hashlib.sha256(wheel.encode()).hexdigest()[:16]}.commit"
        if not path.is_file():
            command = [str(self.python), "-P", "-c", self.backend.commit_script]
            done = subprocess.run(command, env=self.environment(os.environ), capture_output=True, text=True)
            if done.returncode:
                return None
            write_atomically(path, done.stdout)
        if not (match := re.search(r"(?:-g|^)([0-9a-f]{7,40})(?:-dirty)?$", path.read_text(), re.MULTILINE)):
            return None
        return Commit(match[1], url="" if self._own_wheel else f"{self.backend.commit_address}{match[1]}")

    @property
    def _own_wheel(self) -> str | None:
        own = (part for part in self.stack.name.split(",") if part.startswith(f"{TENSORFLOW}@"))
        return self.stack.name if self.stack.is_current else next(own, None)


def in_place(stack: Stack) -> Installed:
    return Installed(stack, Path(stack.source or "").parents[1])


def install(
    stack: Stack, lock: locks.Lock, extra: tuple[str, ...] = (), announce: Callable[[str], None] = print
) -> Installed:
    """`extra` are the packages that workloads require; they get a copy of the stack of their own."""
    _check_requirements(extra)
    if stack.is_current:
        return in_place(stack)
    target = locks.this_machine()
    identity = json.dumps([lock, extra, vars(target), sys.base_prefix])
    folder = cache_dir() / "stacks" / f"{stack.name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    installed = Installed(stack, folder)
    if installed.is_ready:
        return installed
    with busy(), locked(Path(f"{folder}.lock")) as guard:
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
            _build(installed, lock, (guard,))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return installed


def _build(installed: Installed, lock: locks.Lock, holding: tuple[int, ...]) -> None:
    """Its programs share the lock: after a kill, the next install must not begin while they still write."""
    folder = installed.folder
    uv = functools.partial(run_uv, failure=f"cannot install {installed.stack.name}", holding=holding)
    uv(["venv", "--no-project", "--python", sys.executable, folder], folder=folder.parent)
    pins = folder / "pins.txt"
    write_atomically(pins, "\n".join(lock) + "\n")
    uv(["pip", "install", "--python", installed.python, "--no-deps", "-r", pins], folder=folder)
    [packages] = folder.glob(_PACKAGES)
    compile_bytecode(packages, _most_alike(lock), holding)
    pins.replace(folder / _READY)


def _most_alike(lock: locks.Lock) -> Path | None:
    """The packages of the installed stack that shares most with this one."""
    tensorflow = locks.tensorflow_in(lock)
    shared = {ready: set(locks.read_lock(ready)) & set(lock) for ready in cache_dir().glob(f"stacks/*/{_READY}")}
    best = max(shared, key=lambda ready: (tensorflow in shared[ready], len(shared[ready])), default=None)
    return best and next(best.parent.glob(_PACKAGES), None)


def _check_requirements(extra: tuple[str, ...]) -> None:
    for text in extra:
        try:
            name = canonicalize_name(Requirement(text).name)
        except InvalidRequirement:
            raise WorkloadError(f"requires holds {text!r}, which is not a package requirement") from None
        if name in (KERAS, KERAS_NIGHTLY, TF_KERAS) or locks.is_tensorflow(name):
            raise WorkloadError(f"requires cannot hold {text!r}: the stack under test provides {name}")


def installed_names() -> set[str]:
    return {ready.parent.name.rpartition("-")[0] for ready in cache_dir().glob(f"stacks/*/{_READY}")}


@contextlib.contextmanager
def holding_cache(mode: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Keeps `clean` away: a stack removed under a run would be recorded as crashing."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(locked(cache_dir() / "in-use", mode))
        except BlockingIOError:
            raise StackError("another distbench or asv run is using the cache; clean it afterwards") from None
        yield


def clean() -> int:
    """Remove the installed stacks, their downloads, the logs and what checks have kept. Returns the bytes freed."""
    with holding_cache(fcntl.LOCK_EX | fcntl.LOCK_NB):
        folders = [cache_dir() / name for name in _DISPOSABLE if (cache_dir() / name).is_dir()]
        stats = (path.lstat() for folder in folders for path in folder.rglob("*"))
        freed = sum({stat.st_ino: stat.st_size for stat in stats}.values())  # hard links count once
        for ready in cache_dir().glob(f"stacks/*/{_READY}"):
            ready.unlink()
        for folder in folders:
            shutil.rmtree(folder)
    return freed
