"""Finds a name in a workload that was meant for distbench, but that it would ignore or pass on to crash.

A name that the user's code reads is their own, however much it resembles one of distbench's.
"""

import ast
import difflib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator

from distbench.workload import OWNED_FIT_OPTIONS, Workload, is_sharded

# How alike two names must be for one to count as a misspelling of the other. `model_name` stays well below it.
_LEAST_RESEMBLANCE = 0.8

# These leave out `features`, which has no default. It changes no measurement, and `n_features` is a common name.
_NAMES = [name for name in vars(Workload) if not name.startswith("_")]

# The arguments of fit() that a workload may pass, and those that only Keras 2 has.
_FIT_OPTIONS = (
    "steps_per_epoch",
    "validation_split",
    "validation_steps",
    "validation_batch_size",
    "validation_freq",
    "class_weight",
    "initial_epoch",
    "shuffle",
    "verbose",
)
_KERAS_2_FIT_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")

# The usual names that are too far from the right one to resemble it.
_OTHER_NAMES = {
    "strategy": "strategies",
    "num_epochs": "epochs",
    "max_epochs": "epochs",
    "batch": "batch_size",
    "global_batch_size": "batch_size",
    "requirements": "requires",
    "fit_kwargs": "fit_options",
    "fit_args": "fit_options",
    "val_data": "validation_data",
    "valid_data": "validation_data",
    "val_dataset": "validation_data",
    "val_batches": "validation_batches",
    "get_callbacks": "callbacks",
    "layout_map": "layout",
    "sharding": "layout",
}

# With these, code can read an attribute whose name is a string.
_LOOKUPS = frozenset(["getattr", "hasattr", "attrgetter", "methodcaller", "vars", "__dict__"])


def find_misspelling(workload: type[Workload], read_code: Callable[[], list[ast.Module]]) -> str:
    """A message that names every such mistake, or "". `read_code` gives the user's modules, and is rarely needed."""
    code = functools.cache(read_code)
    mistakes = [*_misspelt_members(workload, code), *_misspelt_fit_options(workload, code)]
    return f"{workload.__name__}: {' '.join(mistakes)}" if mistakes else ""


def _misspelt_members(workload: type[Workload], code: Callable[[], list[ast.Module]]) -> Iterator[str]:
    members = {name: base for base in reversed(workload.__mro__) if base not in Workload.__mro__ for name in vars(base)}
    names = [*_NAMES, "layout"] if is_sharded(workload) else _NAMES
    for name, base in members.items():
        if name.startswith("_") or name in names:
            continue
        if name in _FIT_OPTIONS and "_" in name and name not in workload.fit_options:  # not as plain as `verbose`
            meant = f"fit_options = {{{name!r}: ...}}"
        elif (near := _closest(name, names)) in names and near not in vars(base):
            meant = f"{near}()" if callable(getattr(Workload, str(near), None)) else near
        else:
            continue
        if name not in _attributes_used(code()):
            yield f"nothing uses `{name}`; did you mean `{meant}`?"


def _misspelt_fit_options(workload: type[Workload], code: Callable[[], list[ast.Module]]) -> Iterator[str]:
    for key in map(str, workload.fit_options):
        if key in _FIT_OPTIONS + _KERAS_2_FIT_OPTIONS or _is_own_fit_option(key, code()):
            continue
        meant = _closest(key, [*_FIT_OPTIONS, *OWNED_FIT_OPTIONS])
        if meant in OWNED_FIT_OPTIONS:
            yield f"fit() takes no {key!r}; did you mean the workload's `{OWNED_FIT_OPTIONS[meant]}`?"
        elif meant in _FIT_OPTIONS:
            yield f"fit() takes no {key!r}; did you mean {meant!r} in fit_options?"
        else:
            yield f"fit() takes no {key!r}; fit_options may hold {', '.join(_FIT_OPTIONS)}."


def _closest(name: str, choices: list[str]) -> str | None:
    meanings = _OTHER_NAMES | {each: each for each in choices}
    return next(map(meanings.get, difflib.get_close_matches(name.lower(), meanings, 1, _LEAST_RESEMBLANCE)), None)


def _attributes_used(code: list[ast.Module]) -> set[str]:
    """The names that the code may use as attributes of a workload."""
    nodes = [node for tree in code for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    # The `self.epoch` of a callback or a layer is not the workload's.
    of_keras = [each for each in classes if each.bases and all("keras." in ast.unparse(base) for base in each.bases)]
    foreign = {node for each in of_keras for node in ast.walk(each) if isinstance(node, ast.Name) and node.id == "self"}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value not in foreign}
    used |= {name for each in classes for name in _read_in_class_body(each)}
    if not _LOOKUPS.isdisjoint([*used, *(node.id for node in nodes if isinstance(node, ast.Name))]):
        used |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return used


def _read_in_class_body(node: ast.AST) -> Iterator[str]:
    """The bare names that a class reads as it is defined. Those in the bodies of its methods are not its attributes."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    for child in [node.args, *node.decorator_list] if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        yield from _read_in_class_body(child)


def _is_own_fit_option(key: str, code: list[ast.Module]) -> bool:
    """Whether the code looks the key up itself, or a model has a fit() that may take it."""
    for node in (node for tree in code for node in ast.walk(tree)):
        match node:
            case ast.FunctionDef("fit", arguments) if key in (
                each.arg for each in arguments.args + arguments.kwonlyargs
            ):
                return True
            case ast.Subscript(_, ast.Constant(name), ast.Load()) if name == key:
                return True
            case ast.Call(ast.Attribute(_, "get" | "pop"), [ast.Constant(name), *_]) if name == key:
                return True
    models = [sys.modules["keras"].Model] if "keras" in sys.modules else []
    for model in models:
        models += model.__subclasses__()
    return any(key in inspect.signature(each.fit).parameters for each in models)
