"""A workload's version, which says whether a stored record still describes it."""

import ast
import functools
import os
from collections.abc import Iterable
from pathlib import Path

from distbench.project.canonical import canonical
from distbench.project.data_files import named_files
from distbench.project.first_release import builtin_versions
from distbench.project.sources import local_modules
from distbench.project.workload_code import workload_code
from distbench.system.digests import file_digest, text_digest
from distbench.system.paths import PACKAGE

_MODULES_KEPT = 1024


def workload_version(file: Path, workload: str, method_version: str, *, whole_project: bool = True) -> str:
    """Changes with the code that the workload uses, the data files that this code names, and the method's version.

    Without `whole_project`, it is the version that a workload had while only the modules beside its file counted.
    """
    return workload_versions(file, workload, [method_version], whole_project=whole_project)[0]


def workload_versions(file: Path, workload: str, methods: Iterable[str], *, whole_project: bool = True) -> list[str]:
    """The `workload_version` for each of several versions of the method."""
    modules = []
    for path, statements in workload_code(file, workload, whole_project=whole_project).items():
        # The workload's own file may be renamed or moved.
        place = "" if path == file else os.path.relpath(path, file.parent)
        tree = _module_of(tuple(statements))
        data = {file_digest(each) for each in named_files(tree, path.parent)}
        modules.append(text_digest([place, _canonical_body(tree), *sorted(data)]))
    digests = (text_digest([method, workload, *sorted(modules)]) for method in methods)
    return [next((each.version for each in builtin_versions() if each.digest == digest), digest) for digest in digests]


@functools.lru_cache(_MODULES_KEPT)
def _module_of(statements: tuple[ast.stmt, ...]) -> ast.Module:
    """Workloads that use the same statements of a module get the same tree, so that it is looked through only once."""
    return ast.Module(list(statements), [])


@functools.lru_cache(_MODULES_KEPT)
def _canonical_body(tree: ast.Module) -> str:
    return canonical(tree.body)


def code_version(file: Path) -> str:
    """A digest of a file's code and of the code that measures it, as they are on disk now. It is never stored."""
    own = [_canonical_body(tree) for tree, _ in local_modules(file)]
    return text_digest([*own, *_package_digests("runtime", "backends")])


def file_version(file: Path) -> str:
    """Like `code_version`, but it covers the data files too."""
    data = {file_digest(each) for tree, folder in local_modules(file) for each in named_files(tree, folder)}
    return text_digest([code_version(file), *sorted(data)])


def harness_version() -> str:
    """Changes with any of distbench's own code that has a hand in measuring. It is never stored in a record."""
    packages = ("core", "project", "backends", "runtime", "datasets", "store", "judge", "measure")
    return text_digest([file_digest(PACKAGE / "workload.py"), *_package_digests(*packages)])


def _package_digests(*names: str) -> list[str]:
    return [file_digest(path) for name in names for path in sorted((PACKAGE / name).rglob("*.py"))]
