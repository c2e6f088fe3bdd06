"""Imports a workload file, and finds its workloads."""

import ast
import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType

from distbench.core.errors import WorkloadError
from distbench.project.import_path import add_project_to_path
from distbench.project.layout import SourceFolder, source_folders
from distbench.project.sources import import_root, local_modules, parse_imported
from distbench.runtime.misspellings import find_misspelling
from distbench.runtime.process.file_access import unwatched
from distbench.system.paths import PACKAGE
from distbench.workload import Workload

_loaded_files: list[Path] = []


def load_workloads(file: Path) -> dict[str, type[Workload]]:
    """The workloads that the file itself defines. Abstract bases and names with a leading _ are left out."""
    _loaded_files.append(file)
    module = import_file(file)
    found = {}
    for name, value in vars(module).items():
        if not (inspect.isclass(value) and issubclass(value, Workload)) or name.startswith("_"):
            continue
        defining_module = sys.modules.get(value.__module__)
        if (
            defining_module is not module and getattr(defining_module, value.__name__, None) is value
        ):  # defined in another module
            continue
        if not inspect.isabstract(value):
            found[name] = value
        elif not value.__subclasses__():
            missing = " or ".join(f"{method}()" for method in sorted(value.__abstractmethods__))
            raise WorkloadError(f"{name} does not define {missing} (a base class may be named _{name})")
    return found


def mistake_in(workload: type[Workload]) -> str:
    """A message about a misspelt name in a loaded workload, or "" if it has none."""

    if not _loaded_files:  # distbench has made the class itself, from a script or a saved model
        return ""

    def read_code() -> list[ast.Module]:
        files = list(_loaded_files)
        for base in workload.__mro__[:-1]:  # a base class from an installed package may read an attribute too
            with contextlib.suppress(TypeError, OSError):
                files += [] if base in Workload.__mro__ else [Path(inspect.getfile(base))]
        return [tree for file in dict.fromkeys(files) for tree, _ in local_modules(file, parse_imported(file))]

    with unwatched():
        return find_misspelling(workload, read_code)


def import_file(file: Path) -> ModuleType:
    """Imports a workload file, as part of its package if it has one, so that its own imports work."""
    root = import_root(file)
    with unwatched():  # or an edit to the project's settings would have every case measured again
        project = source_folders(file.parent)
        name_in_project = _name_for_relative_imports(file, root, project)
    if root != PACKAGE:
        sys.path[:0] = [str(file.parent), str(root)]
        add_project_to_path(project)
    if name_in_project:
        return importlib.import_module(name_in_project)
    if root == file.parent or not file.stem.isidentifier():
        # Import it under a fixed name, since the file may be called keras.py or my-model.py.
        return _execute("distbench_workload", file)
    top, *inner = file.relative_to(root).with_suffix("").parts
    _execute(top, root / top / "__init__.py")
    return importlib.import_module(".".join([top, *(part for part in inner if part != "__init__")]))


def _name_for_relative_imports(file: Path, root: Path, project: list[SourceFolder]) -> str | None:
    """The file's name in its project, if its relative imports lead into a namespace package, above its `root`."""
    levels = [node.level for node in ast.walk(parse_imported(file)) if isinstance(node, ast.ImportFrom)]
    if (level := max(levels, default=0)) < len(file.relative_to(root).parts):
        return None
    for folder in project:
        if file.is_relative_to(folder.path):
            parts = [*filter(None, folder.package.split(".")), *file.relative_to(folder.path).with_suffix("").parts]
            if len(parts) > level:
                return ".".join(parts)
    return None


def _execute(name: str, file: Path) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
