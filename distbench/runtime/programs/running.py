"""Runs a user's script as Python would, but hands each of its calls of `fit` to a listener that may stop it."""

import abc
import contextlib
import functools
import importlib
import inspect
import io
import itertools
import os
import runpy
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn
from unittest import mock

import keras

from distbench.backends import active_backend, active_framework, keras_compat
from distbench.backends.framework import ScriptSetUp
from distbench.core.errors import WorkloadError
from distbench.core.failures import describe_exception
from distbench.project import notebooks
from distbench.project.fit_calls import Position, fit_may_follow, names_leading_to_fit
from distbench.project.import_path import add_project_to_path
from distbench.project.layout import source_folders
from distbench.project.programs import Program
from distbench.project.sources import local_modules
from distbench.runtime.process.callers import callers, is_users
from distbench.runtime.process.file_access import unwatched
from distbench.runtime.programs import instrumenting
from distbench.runtime.programs.instrumenting import HOOK, Site

_OTHER_KERAS = (
    "the script trains with tf-keras, but this stack trains with Keras 3. Name a stack such as tf-keras==2.18.0, or "
    "set TF_USE_LEGACY_KERAS=1 for a requirements file"
)


class Stop(BaseException):
    """Ends the script. Like SystemExit, it passes the script's own `except Exception`."""


@dataclass(frozen=True)
class Fit:
    """One call of fit() by the script."""

    model: Any
    arguments: dict[str, Any]
    """Those that the script has passed, by name."""
    place: str
    """Such as "train.py:12"."""
    function: Callable[..., Any]
    """Keras's own fit(), bound to the model."""
    namespace: dict[str, Any]
    """The script's global variables."""


class Listener(abc.ABC):
    @abc.abstractmethod
    def on_fit(self, run: "ScriptRun", fit: Fit) -> Any:
        """Returns the History for the script to go on with, or calls `run.stop`."""

    @abc.abstractmethod
    def on_query(self, model: Any, answer: Callable[[], Any]) -> Any:
        """Returns the result of the script's evaluate() or predict(), which `answer` would compute."""

    @abc.abstractmethod
    def callee(self, run: "ScriptRun", site: Site, function: Any) -> Any:
        """Returns what to call in place of the function."""


@functools.cache
def _prepare_imports(program: Program) -> None:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(program.folder if program.module else program.file.parent))
    with unwatched():
        add_project_to_path(source_folders(program.file.parent))
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), instrumenting.UsersModules())


class ScriptRun:
    """One run of a script in this process, which starts from nothing that an earlier run has left."""

    def __init__(self, program: Program, listener: Listener, scope: Callable[[], Any] = contextlib.nullcontext) -> None:
        """`scope` is what the script gets for the scope of its own strategy."""
        self.set_up = ScriptSetUp(scope)
        self.was_stopped = False
        self._program, self._listener = program, listener
        self._main = ModuleType("__main__")
        self._thread = threading.get_ident()
        self._is_in_keras = False
        self._names: frozenset[str] | None = None
        self._follows: dict[tuple[str, Position], bool] = {}
        stand_ins = [*keras_compat.stand_ins(), *active_framework().stand_ins(self.set_up), (runpy.run_path, _run_path)]
        self._stand_ins = {id(getattr(each, "__func__", each)): stand_in for each, stand_in in stand_ins}

    def run(self) -> None:
        """Returns when the script has ended or has been stopped."""
        program = self._program
        _prepare_imports(program)
        instrumenting.forget_users_modules()
        os.chdir(program.folder)
        sys.argv = [str(program.file), *program.arguments]
        sys.modules["__main__"] = self._main
        package = program.module.rpartition(".")[0]
        vars(self._main).update({"__file__": str(program.file), "__package__": package, HOOK: instrumenting.callee})
        if program.file.suffix == notebooks.SUFFIX:
            vars(self._main).update(display=print, get_ipython=mock.MagicMock())
        with self._listening(), _own_failures(), contextlib.suppress(Stop):
            if package:
                importlib.import_module(package)
            exec(instrumenting.code_of(str(program.file)), vars(self._main))

    def stop(self) -> NoReturn:
        """Ends the script. Any call that it still tries to make, as in a `finally` block, is refused too."""
        self.was_stopped = True
        raise Stop

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        variables = {name: os.environ.get(name) for name in active_backend().cleared_variables}
        methods = {name: self._intercepted(name) for name in ("fit", "evaluate", "predict")}
        instrumenting.listeners.append(self._callee)
        self.set_up.is_running = True
        try:
            with mock.patch.multiple(keras.Model, **methods):
                yield
        finally:
            self.set_up.is_running = False
            instrumenting.listeners.pop()
            for name, value in variables.items():
                os.environ.pop(name, None)
                os.environ.update({name: value} if value else {})

    @property
    def _is_in_script(self) -> bool:
        return not self._is_in_keras and threading.get_ident() == self._thread

    def _callee(self, site: Site, function: Any) -> Any:
        if not self._is_in_script:
            return function
        if self.was_stopped:
            self.stop()
        is_method = inspect.ismethod(function)
        if is_method and function.__name__ == "fit" and keras_compat.is_model_of_other_keras(function.__self__):
            raise WorkloadError(_OTHER_KERAS)
        chosen = self._listener.callee(self, site, function)
        return self._stand_ins.get(id(function.__func__ if is_method else function), chosen)

    def _intercepted(self, name: str) -> Any:
        original = getattr(keras.Model, name)

        @functools.wraps(original)
        def intercepted(model: Any, *args: Any, **kwargs: Any) -> Any:
            call = functools.partial(original, model)
            if not self._is_in_script:
                return call(*args, **kwargs)
            if self.was_stopped:
                self.stop()
            self._is_in_keras = True
            try:
                if name != "fit":
                    return self._listener.on_query(model, lambda: call(*args, **kwargs))
                return self._on_fit(model, call, args, kwargs)
            finally:
                self._is_in_keras = False

        return intercepted

    def _on_fit(self, model: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if keras_compat.asks_for_other_keras():
            raise WorkloadError(_OTHER_KERAS)
        try:
            arguments = dict(inspect.signature(call).bind(*args, **kwargs).arguments)
        except TypeError:
            return call(*args, **kwargs)  # Keras's own error says more
        if not keras_compat.is_compiled(model):
            return call(*args, **kwargs)
        frame = next(_script_frames())
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        return self._listener.on_fit(self, Fit(model, arguments, place, call, vars(self._main)))

    def fit_may_follow(self, about_to_call: Site | None = None) -> bool:
        """Whether the script may still call fit(), after the calls that are under way."""
        places = [(each.f_code.co_filename, _position(each.f_code, each.f_lasti)) for each in _script_frames()]
        if about_to_call:
            places[0] = about_to_call[0], about_to_call[1:3]
        if self._names is None:
            with unwatched():
                trees = [*instrumenting.trees.values(), *(tree for tree, _ in local_modules(self._program.file))]
            self._names = names_leading_to_fit(trees)
        for file, position in places:
            if (file, position) not in self._follows:
                tree = instrumenting.trees.get(file)
                self._follows[file, position] = bool(tree and fit_may_follow(tree, position, self._names))
        return any(self._follows[each] for each in places)


def _script_frames() -> Iterator[FrameType]:
    """The frames of the user's own code that are under way, from the innermost."""
    return (each for each in callers(sys._getframe()) if is_users(each.f_code.co_filename))


@functools.cache
def _position(code: CodeType, offset: int) -> Position:
    """The end of the call whose instruction is at this offset."""
    _, line, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return line or 0, column or 0


def _run_path(path_name: Any, init_globals: dict[str, Any] | None = None, run_name: str | None = None) -> Any:
    """Stands in for runpy.run_path, so that the script which it runs has the hook too."""
    file = str(Path(path_name).resolve())
    namespace = {**(init_globals or {}), "__name__": run_name or "<run_path>", "__file__": file}
    exec(instrumenting.code_of(file), vars_with_hook := namespace | {HOOK: instrumenting.callee})
    return vars_with_hook


class _LastLine(io.TextIOBase):
    """Passes text on to the standard error stream, and remembers its last line."""

    def __init__(self) -> None:
        self.line, self._stream = "", sys.stderr

    def write(self, text: str) -> int:
        self.line = text.strip().rpartition("\n")[2] or self.line
        return self._stream.write(text)

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        """A logger may keep this object, and go on writing to it."""


@contextlib.contextmanager
def _own_failures() -> Iterator[None]:
    """Turns what is no fault of a release into the user's error: a refused write, or an exit with a complaint."""
    errors = _LastLine()
    try:
        with contextlib.redirect_stderr(errors):
            yield
    except (subprocess.CalledProcessError, PermissionError) as error:
        raise WorkloadError(
            f"the script fails with {describe_exception(error).rstrip('.')}. Under distbench, a shell "
            "command or native code may change no file; do that with Python's own functions, or beforehand"
        ) from error
    except SystemExit as ending:
        if ending.code:
            complaint = ending.code if isinstance(ending.code, str) else errors.line or f"status {ending.code}"
            raise WorkloadError(f"the script exits before it calls `fit`: {complaint}") from None
