"""Installs each stack once into the cache, and frees the cache."""

import contextlib
import fcntl
import functools
import hashlib
import importlib.metadata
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
from distbench.core.errors import StackError, WorkloadError, hide_credentials
from distbench.core.schema import Commit
from distbench.core.stack_names import FIXED_TENSORFLOW, KERAS, TENSORFLOW, Stack, unmarked
from distbench.core.strategies import GPU_VARIABLE, TPU_LOAD_VARIABLE
from distbench.stacks import local_packages, locks, pythons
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

# What a stack on JAX gets if a workload needs TensorFlow, and if this fits beside its JAX.
_TENSORFLOW_FOR_DATA = f"{TENSORFLOW}=={FIXED_TENSORFLOW}"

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
    def python_home(self) -> Path:
        """The installation of Python from which the stack's environment was made."""
        return self.python.resolve().parents[1]

    @property
    def is_ready(self) -> bool:
        return (self.folder / _READY_FILE).is_file() and self.python.exists()

    @property
    def lock(self) -> locks.Lock:
        """The pins from which it was installed. The `current` stack has none."""
        return locks.read_lock(self.folder / _READY_FILE)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The environment variables for running this stack's Python, starting from `base`.

        Secrets are removed, and so are variables that would bring in other packages, another Keras or a cluster.
        """
        dropped = ("PYTHONHOME", GPU_VARIABLE, *self.backend.cleared_variables)
        switches = {GPU_VARIABLE: expects_gpu(), "PYTHONDONTWRITEBYTECODE": self.stack.is_current}
        return {name: value for name, value in without_secrets(base).items() if name not in dropped} | {
            **{name: "1" for name, on in switches.items() if on},
            **self._search_paths(base),
            "PYTHONPATH": str(bridge()),
            "PYTHONHASHSEED": "0",
            **self.backend.environment(keras_2=self.stack.has_tf_keras),
        }

    def _search_paths(self, base: Mapping[str, str]) -> dict[str, str]:
        """The variables such as PATH, with the stack's own folders first. The user's own environment needs none."""
        first = {"PATH": [self.python.parent]}
        for packages in () if self.stack.is_current else self.folder.glob(_SITE_PACKAGES):
            for name, folders in self.backend.search_paths(packages).items():
                first[name] = [*first.get(name, []), *folders]
        rest = {"PATH": os.defpath, **base}
        return {
            name: os.pathsep.join(filter(None, [*map(str, folders), rest.get(name)]))
            for name, folders in first.items()
            if folders
        }

    def _distributions(self) -> dict[str, importlib.metadata.Distribution]:
        paths = [str(path) for path in self.folder.glob(_SITE_PACKAGES)]
        return distributions_in(package_folders(str(self.python)) if self.stack.is_current else paths)

    def packages(self) -> dict[str, str]:
        """The version of each installed package, by canonical name."""
        return {name: each.version for name, each in sorted(self._distributions().items())}

    @property
    def keras_folder(self) -> Path:
        """The folder of the Keras 3 package. The `current` stack has none of its own."""
        return next(self.folder.glob(_SITE_PACKAGES)) / KERAS

    def note(self) -> str | None:
        """A remark for the user if the stack's Keras is outside the range that its TensorFlow requires."""
        keras, framework = self.stack.keras, self._framework()
        for each in map(Requirement, framework.requires or []) if keras and not self.stack.is_keras_2 else ():
            if each.name == KERAS and not each.specifier.contains(keras, prereleases=True):
                return (
                    f"Keras {keras} overrides {self.backend.title} {framework.version}'s bound, keras{each.specifier}"
                )
        return None

    def _framework(self) -> importlib.metadata.Distribution:
        return next(each for name, each in self._distributions().items() if self.backend.is_package(name))

    def framework_commit(self) -> Commit | None:
        """The commit from which the stack's framework was built, or None if that is unknown.

        Finding out may mean importing it, so the answer is cached for all stacks with the same wheel.
        """
        framework = self._framework()
        wheel = repr([framework.name, framework.version, framework.read_text("direct_url.json"), self._custom_build])
        path = cache_dir() / "stacks" / f"{hashlib.sha256(wheel.encode()).hexdigest()[:16]}.commit"
        if not path.is_file():
            command = [str(self.python), "-P", "-c", self.backend.commit_script]
            environment = self.environment(os.environ) | {TPU_LOAD_VARIABLE: "0"}  # a training may need the TPU
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                return None
            write_atomically(path, done.stdout)
        if not (match := re.search(r"(?:-g|^)([0-9a-f]{7,40})(?:-dirty)?$", path.read_text(), re.MULTILINE)):
            return None
        return Commit(match[1], url="" if self._custom_build else f"{self.backend.commit_address}{match[1]}")

    @property
    def _custom_build(self) -> str | None:
        """A name for the framework if it is the user's own wheel or the active environment's, or else None."""
        wheel_parts = (part for part in self.stack.name.split(",") if part.startswith(f"{TENSORFLOW}@"))
        return self.stack.name if self.stack.is_current else next(wheel_parts, None)


def in_place(stack: Stack) -> Installed:
    """The `current` stack, which is already installed in the user's active environment."""
    return Installed(stack, Path(stack.source or "").parents[1])


def python_of(stack: Stack, lock: locks.Lock) -> str:
    """The Python that a stack gets, unless another is asked for."""
    return locks.pinned(lock, locks.PYTHON) or pythons.python_for(stack)


def install(
    stack: Stack,
    lock: locks.Lock,
    extra: tuple[str, ...] = (),
    announce: Callable[[str], None] = print,
    *,
    prefer: locks.Lock = (),
    python: str | None = None,
) -> Installed:
    """Installs a stack into the cache, unless it is there already.

    `extra` are the packages that the workloads need. Each set of them gets its own copy of the stack, and so does each
    state of one that comes from a folder or a branch. The packages that they add keep the pins in `prefer` if they can.
    """
    extra = extra_on(stack.backend, extra)
    if stack.is_current:
        return in_place(stack)
    target = locks.this_machine(stack.backend).on(python or python_of(stack, lock))
    interpreter = pythons.interpreter(target.python, stack.name)
    identity: list[object] = [
        lock,
        extra,
        vars(target),
        sys.base_prefix if target.python == pythons.HOST else interpreter,
    ]
    identity += prefer
    resolved = None
    if any(map(local_packages.can_change, [*extra, *_own_pins(stack, lock)])):
        with shared_turn():
            resolved = _resolve_here(stack, lock, extra, prefer, target)
            resolved = tuple(local_packages.as_it_is_now(pin, interpreter) for pin in resolved)
        identity += [pin for pin in resolved if " @ " in pin]
    folder = cache_dir() / "stacks" / f"{stack.name}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]}"
    installed = Installed(stack, folder)
    if installed.is_ready:
        return installed
    with shared_turn(), locked(Path(f"{folder}.lock")) as file_lock:
        if installed.is_ready:
            return installed
        announce(f"installing {stack.name}" + ("" if target.python == pythons.HOST else f" on Python {target.python}"))
        resolved = resolved or _resolve_here(stack, lock, extra, prefer, target)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            _build(installed, resolved, interpreter, (file_lock,))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return installed


def _own_pins(stack: Stack, lock: locks.Lock) -> locks.Lock:
    """The pins that come from a project's files, and so must not move. A release's pins give way where they must."""
    return locks.other_pins(lock, stack.backend) if unmarked(stack.name) != stack.name else ()


def _resolve_here(
    stack: Stack, lock: locks.Lock, extra: tuple[str, ...], prefer: locks.Lock, target: locks.Target
) -> locks.Lock:
    """The pins to install: the lock with the extra packages, as it resolves on this machine."""
    is_as_locked = target == locks.catalogue_target(stack.backend, stack.framework)
    if not extra and is_as_locked and not any(" @ " in pin for pin in _own_pins(stack, lock)):
        return tuple(pin for pin in lock if locks.distribution_of(pin) != locks.PYTHON)
    in_lock = map(locks.distribution_of, (*lock, *prefer))
    from_urls = {locks.distribution_of(each) for each in extra if Requirement(each).url}
    resolved = locks.resolve(
        " with ".join([stack.name, *map(hide_credentials, extra)]),
        target,
        framework=target.framework(stack.framework) if stack.framework else locks.framework_in(lock, stack.backend),
        keras=locks.keras_in(lock),
        extra=(*extra, *(pin for pin in _own_pins(stack, lock) if locks.distribution_of(pin) not in from_urls)),
        prefer=(*lock, *prefer, *([] if any(map(locks.is_tensorflow, in_lock)) else [_TENSORFLOW_FOR_DATA])),
    )
    return locks.with_keras_2(resolved, stack.keras) if stack.has_tf_keras else resolved


def _build(installed: Installed, lock: locks.Lock, interpreter: str, held_locks: tuple[int, ...]) -> None:
    """Creates the stack's virtual environment and installs the pins into it.

    The subprocesses inherit the file locks in `held_locks`. If distbench is killed, the next install then cannot begin
    while they are still writing.
    """
    folder = installed.folder
    uv = functools.partial(run_uv, failure=f"cannot install {installed.stack.name}", held_locks=held_locks)
    uv(["venv", "--no-project", "--python", interpreter, folder], folder=folder.parent)
    pins = folder / "pins.txt"
    write_atomically(pins, "\n".join(lock) + "\n")
    framework = locks.framework_in(lock, installed.stack.backend)
    links = locks.link_options(framework)
    uv(["pip", "install", "--python", installed.python, "--no-deps", *links, "-r", pins], folder=folder)
    [packages] = folder.glob(_SITE_PACKAGES)
    similar = _most_similar_packages(lock, framework, packages.relative_to(folder))
    compile_bytecode(installed.python, packages, similar, held_locks)
    pins.replace(folder / _READY_FILE)


def _most_similar_packages(lock: locks.Lock, framework: str, packages: Path) -> Path | None:
    """The site-packages folder of the installed stack that shares the most pins with `lock`.

    `packages` is that folder's path within a stack, which names the Python. A stack with the pin `framework` is
    preferred to any other.
    """
    shared = {
        ready.parent / packages: set(locks.read_lock(ready)) & set(lock)
        for ready in cache_dir().glob(f"stacks/*/{_READY_FILE}")
        if (ready.parent / packages).is_dir()
    }
    return max(shared, key=lambda folder: (framework in shared[folder], len(shared[folder])), default=None)


def extra_on(backend: str, requires: tuple[str, ...]) -> tuple[str, ...]:
    """The workloads' requirements that a stack on this backend has to add. It has its own framework already.

    A requirement that is malformed, names Keras, or limits the version of the stack's framework is an error.
    """
    extra = []
    for text in requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise WorkloadError(f"requires holds {text!r}, which is not a package requirement") from None
        if not locks.is_framework(name := canonicalize_name(requirement.name), backend):
            extra.append(text)
        elif requirement.specifier or requirement.url or not backend_of(backend).is_package(name):
            raise WorkloadError(f"requires cannot hold {text!r}: the stack under test provides {name}")
    return tuple(extra)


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
