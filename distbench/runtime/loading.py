"""Imports a workload file, and finds its workloads."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType

from distbench.core.errors import WorkloadError
from distbench.project.sources import import_root
from distbench.system.paths import PACKAGE
from distbench.workload import Workload


def load_workloads(file: Path) -> dict[str, type[Workload]]:
    """The workloads that the file itself defines. Abstract bases and names with a leading _ are left out."""
    module = _import(file)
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


def _import(file: Path) -> ModuleType:
    """Imports a workload file, as part of its package if it has one, so that its own imports work."""
    root = import_root(file)
    if root != PACKAGE:
        sys.path[:0] = [str(file.parent), str(root)]
    if root == file.parent or not file.stem.isidentifier():
        # Import it under a fixed name, since the file may be called keras.py or my-model.py.
        return _execute("distbench_workload", file)
    top, *inner = file.relative_to(root).with_suffix("").parts
    _execute(top, root / top / "__init__.py")
    return importlib.import_module(".".join([top, *(part for part in inner if part != "__init__")]))


def _execute(name: str, file: Path) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
