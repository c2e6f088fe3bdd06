"""Reads the `features` that workloads declare, without running their files.

They are not stored in records, so that describing a workload never makes its results outdated.
"""

import ast
import contextlib
import functools
from collections.abc import Iterable
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.project.sources import literal_strings, local_modules, suite_files
from distbench.system.paths import builtin_dir

DeclaredFeatures = dict[str, tuple[str, ...]]
"""The features of each workload, by its name."""


def declared_features(files: Iterable[Path]) -> DeclaredFeatures:
    """The features of the classes in these files, inherited ones included. A file that does not parse declares none."""
    found: DeclaredFeatures = {}
    for file in files:
        with contextlib.suppress(WorkloadError):
            modules = [_classes(tree) for tree, _ in local_modules(file)]
            classes = {name: node for module in reversed(modules) for name, node in module.items()}
            found |= {name: tuple(_features_of(name, classes) or ()) for name in modules[0]}
    return found


@functools.cache
def builtin_features() -> DeclaredFeatures:
    return declared_features(suite_files(builtin_dir()))


def _classes(tree: ast.Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _features_of(name: str, classes: dict[str, ast.ClassDef]) -> list[str] | None:
    """The features that a class declares, or else those of its first base class that does."""
    if not (node := classes.get(name)):
        return None
    if (own := literal_strings(node, "features")) is not None:
        return own
    others = {each: other for each, other in classes.items() if each != name}
    inherited = (_features_of(ast.unparse(base).rpartition(".")[2], others) for base in node.bases)
    return next((each for each in inherited if each is not None), None)


@functools.cache
def supplementary_workloads() -> frozenset[str]:
    """The built-in workloads that exist for the laws, for the sweep and for what `explore` has found."""
    files = ("probes/laws.py", "probes/explored.py", "sweep/driven.py", "sweep/trained.py")
    return frozenset(declared_features([builtin_dir() / each for each in files]))
