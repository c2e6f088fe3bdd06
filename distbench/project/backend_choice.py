"""Works out which Keras backend the user asks for, by the rules that Keras follows and without running their code."""

import ast
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

from distbench.core.errors import WorkloadError
from distbench.project.sources import import_root, locate_module, parse, parse_imported
from distbench.project.statements import IMPORTS, split_imports
from distbench.system.paths import builtin_dir

BACKEND_VARIABLE = "KERAS_BACKEND"
USERS_BACKEND_VARIABLE = "DISTBENCH_USERS_BACKEND"
"""Inside a stack, where distbench sets KERAS_BACKEND itself, this holds the value that the user had given it."""


class Origin(IntEnum):
    """Where a backend is chosen. Each wins over those before it."""

    CONFIG_FILE = auto()
    DEFAULT_IN_CODE = auto()
    """Code that sets the variable only if it is unset."""
    VARIABLE = auto()
    CODE = auto()


@dataclass(frozen=True)
class BackendChoice:
    name: str
    origin: Origin
    place: str
    """The variable, the file or the line that makes the choice, for a message."""

    def __str__(self) -> str:
        return f"the Keras backend is set to {self.name!r} in {self.place}"


def backend_variables(name: str) -> dict[str, str]:
    """The environment variables that give a stack this backend, and tell it what the user had set."""
    return {BACKEND_VARIABLE: name, USERS_BACKEND_VARIABLE: os.environ.get(BACKEND_VARIABLE, "")}


def keras_config_file() -> Path:
    """The keras.json that Keras reads."""
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home raises an error for a user who has none)
    usual = Path(home if os.access(home, os.W_OK) else "/tmp", ".keras")
    return Path(os.path.expanduser(os.environ.get("KERAS_HOME", usual)), "keras.json")  # noqa: PTH111


def keras_config() -> dict[str, Any]:
    """The settings in keras.json. Like Keras, it takes a file that is not JSON for an empty one."""
    try:
        config = json.loads(keras_config_file().read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return config if isinstance(config, dict) else {}


def configured_backend() -> BackendChoice | None:
    name = keras_config().get("backend")
    return BackendChoice(str(name), Origin.CONFIG_FILE, str(keras_config_file())) if name else None


def chosen_backend(file: Path | None = None) -> BackendChoice | None:
    """The backend that this workload file would get as a program of the user's, or None if nothing chooses one.

    Its code wins over the environment variable, and that over keras.json. Only statements that are sure to run on
    import count. `runtime.backend_guard` notices the others when they run.
    """
    name = os.environ.get(BACKEND_VARIABLE)
    choice = BackendChoice(name, Origin.VARIABLE, f"the environment variable {BACKEND_VARIABLE}") if name else None
    keras_is_imported = False
    for path, statement in _run_on_import(file, file, set()) if file else ():
        if not keras_is_imported and _imports_keras(statement):
            keras_is_imported, choice = True, choice or configured_backend()
        for key, value, origin in _variables_set(statement):
            is_in_time = not keras_is_imported or _calls_set_backend(statement)
            if key == BACKEND_VARIABLE and value and is_in_time and (origin is Origin.CODE or not choice):
                choice = BackendChoice(value, origin, f"{path}, line {statement.lineno}")
    return choice or configured_backend()


def users_backend(files: Iterable[Path] = ()) -> BackendChoice | None:
    """The backend that the settings and these workload files choose together. The built-in workloads choose none."""
    own = [file for file in files if not file.is_relative_to(builtin_dir())]
    choices = list(filter(None, map(chosen_backend, own) if own else [chosen_backend()]))
    strongest = max(choices, key=lambda choice: choice.origin, default=None)
    for other in choices:
        if strongest and other.origin is strongest.origin is Origin.CODE and other.name != strongest.name:
            raise WorkloadError(
                f"{strongest}, but to {other.name!r} in {other.place}; a stack has one backend, so measure these "
                "files one at a time"
            )
    return strongest


def _run_on_import(path: Path, file: Path, seen: set[Path]) -> Iterator[tuple[Path, ast.stmt]]:
    """The top-level statements of a module, with those of each local module at the place where it is imported."""
    if path in seen:
        return
    seen.add(path)
    roots = [file.parent, import_root(file)]
    for folder in reversed(path.parents):
        if (package := folder / "__init__.py").is_file() and (path != file or roots[1] in folder.parents):
            yield from _run_on_import(package, file, seen)
    for whole in (parse(path) if path == file else parse_imported(path)).body:
        for statement in split_imports(whole):
            for dotted, level in _modules_named(statement):
                if other := locate_module(dotted, level, path, roots):
                    yield from _run_on_import(other, file, seen)
            yield path, statement


def _modules_named(statement: ast.stmt) -> list[tuple[str, int]]:
    """The modules that an import of one name may run, each with the number of its leading dots."""
    if isinstance(statement, ast.ImportFrom):
        home = statement.module or ""
        return [(home, statement.level), (f"{home}.{statement.names[0].name}", statement.level)]
    return [(statement.names[0].name, 0)] if isinstance(statement, IMPORTS) else []


def _imports_keras(statement: ast.stmt) -> bool:
    return any(not level and dotted.partition(".")[0] == "keras" for dotted, level in _modules_named(statement))


def _calls_set_backend(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function)):
            return ast.unparse(function).endswith("keras.config.set_backend")
    return False


def _variables_set(statement: ast.stmt) -> Iterator[tuple[object, str, Origin]]:
    """The environment variables to which a statement gives a literal value."""
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    origin = Origin.CODE
    match statement:
        case ast.Expr(ast.Call(_, [value])) if _calls_set_backend(statement):
            pairs = [(ast.Constant(BACKEND_VARIABLE), value)]
        case ast.Assign([ast.Subscript(owner, name)], value) if _is_environ(owner):
            pairs = [(name, value)]
        case ast.Expr(ast.Call(ast.Attribute(owner, "setdefault"), [name, value])) if _is_environ(owner):
            pairs, origin = [(name, value)], Origin.DEFAULT_IN_CODE
        case ast.Expr(ast.Call(ast.Attribute(owner, "update"), arguments, keywords)) if _is_environ(owner):
            tables = (each for each in arguments if isinstance(each, ast.Dict))
            pairs = [pair for each in tables for pair in zip(each.keys, each.values, strict=True)]
            pairs += [(ast.Constant(each.arg), each.value) for each in keywords]
    for key, text in pairs:
        if isinstance(key, ast.Constant) and isinstance(text, ast.Constant) and isinstance(text.value, str):
            yield key.value, text.value, origin


def _is_environ(code: ast.expr) -> bool:
    return ast.unparse(code).rpartition(".")[2] == "environ"
