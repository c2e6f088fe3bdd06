"""Finds the folders from which the user's project is imported, as its build files declare them or by convention."""

import ast
import configparser
import contextlib
import functools
import os
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.core.errors import DistbenchError
from distbench.system.digests import file_digest
from distbench.system.paths import PACKAGE, builtin_dir
from distbench.system.text import read_text

STACK_PACKAGES = frozenset(["keras", "tf_keras", "tensorflow", "jax", "numpy", PACKAGE.name])
"""The packages that must come from the stack, even if the project has a copy of their source."""

# A folder that holds one of these is the top of a project.
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", ".git")

# The keys of pyproject.toml's [tool] table whose values are folders that hold packages.
_FOLDER_KEYS = (
    "setuptools.packages.find.where",
    "poetry.packages.from",
    "hatch.build.sources",
    "hatch.build.dev-mode-dirs",
    "hatch.build.targets.wheel.sources",
    "pdm.build.package-dir",
    "uv.build-backend.module-root",
    "maturin.python-source",
    "pytest.ini_options.pythonpath",
)
# Those whose values are the packages' own folders.
_PACKAGE_KEYS = ("hatch.build.packages", "hatch.build.targets.wheel.packages")
# Those whose values are globs for the folders of other projects, which this one imports.
_MEMBER_KEYS = ("uv.workspace.members", "uv.sources.*.path", "poetry.dependencies.*.path")

_BUILD_FILES_KEPT = 64


@dataclass(frozen=True)
class SourceFolder:
    """A folder in which imports are looked up."""

    path: Path
    package: str = ""
    """The dotted name of the package that the folder itself is. If it is empty, the folder holds top-level modules."""

    def place_of(self, parts: list[str]) -> Path | None:
        """Where the module with these parts in its name would be, without `.py`, or None if it cannot be in here."""
        own = self.package.split(".") if self.package else []
        return self.path.joinpath(*parts[len(own) :]) if parts[: len(own)] == own else None


def source_folders(folder: Path) -> list[SourceFolder]:
    """Where the workloads in `folder` find their project's modules. The nearest project comes first."""
    if folder.is_relative_to(builtin_dir()):
        return []
    working_folder = Path(os.environ.get("ASV_CONF_DIR", ".")).resolve()  # asv discovers from a temporary one
    found: list[SourceFolder] = []
    for each in (folder, *folder.parents):
        if each in (folder, working_folder) or any(_exists(each / name) for name in _PROJECT_FILES):
            found += _folders_of_project(each)
        if _exists(each / ".git"):
            break
    return [each for each in dict.fromkeys(found) if _exists(each.path) and not _holds_a_stack(each.path)]


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  (Path.exists raises an error in a folder that is off limits)


def _holds_a_stack(folder: Path) -> bool:
    return any(_exists(folder / name / "__init__.py") or _exists(folder / f"{name}.py") for name in STACK_PACKAGES)


def _folders_of_project(top: Path, *, with_members: bool = True) -> Iterator[SourceFolder]:
    tools = _parsed(top / "pyproject.toml")
    places = [
        *(pair for table in _values(tools, "setuptools.package-dir") for pair in _pairs(table)),
        *(("", name) for key in _FOLDER_KEYS for name in _strings(tools, key)),
        *((Path(name).name, name) for key in _PACKAGE_KEYS for name in _strings(tools, key)),
        *_pairs(_parsed(top / "setup.cfg")),
        *_pairs(_parsed(top / "setup.py")),
        ("", "src"),
        ("", "."),
    ]
    for package, name in places:
        path, parts = Path(os.path.normpath(top / name)), tuple(package.split("."))
        is_named_alike = package and path.parts[-len(parts) :] == parts
        yield SourceFolder(path.parents[len(parts) - 1]) if is_named_alike else SourceFolder(path, package)
    for pattern in (name for key in _MEMBER_KEYS if with_members for name in _strings(tools, key)):
        members = sorted(top.glob(pattern)) if "*" in pattern and not Path(pattern).anchor else [top / pattern]
        for member in members:
            yield from _folders_of_project(member, with_members=False)


def _values(value: object, dotted: str) -> Iterator[object]:
    """The values under a dotted key. Lists on the way are entered, and `*` stands for any key."""
    key, _, rest = dotted.partition(".")
    if isinstance(value, list):
        for item in value:
            yield from _values(item, dotted)
    elif not dotted:
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            if key in (name, "*"):
                yield from _values(item, rest)


def _strings(tools: object, dotted: str) -> Iterator[str]:
    """The strings under a dotted key. Where there is a table, those are its keys."""
    for value in _values(tools, dotted):
        yield from (each for each in (value if isinstance(value, dict) else [value]) if isinstance(each, str))


def _pairs(table: object) -> Iterator[tuple[str, str]]:
    """Each package of a setuptools `package_dir` with its folder or folders."""
    for package, value in table.items() if isinstance(table, dict) else ():
        yield from ((str(package), each) for each in _strings(value, ""))


def _parsed(file: Path) -> object:
    return _parse_build_file(file, file_digest(file))


@functools.lru_cache(_BUILD_FILES_KEPT)
def _parse_build_file(file: Path, content_digest: str) -> object:
    """The [tool] table of a pyproject.toml, or the `package_dir` of a setup file. A broken file declares nothing."""
    with contextlib.suppress(DistbenchError, ValueError, SyntaxError, RecursionError, MemoryError, configparser.Error):
        text = read_text(file)
        if file.suffix == ".toml":
            return tomllib.loads(text).get("tool")
        return _package_dir_in_config(text) if file.suffix == ".cfg" else _package_dir_in_script(text)
    return None


def _package_dir_in_config(text: str) -> dict[str, list[str]]:
    config = configparser.ConfigParser(interpolation=None)
    config.read_string(text)
    found = {"": config.get("options.packages.find", "where", fallback="").split()}
    for line in config.get("options", "package_dir", fallback="").replace(",", "\n").splitlines():
        package, equals, name = line.partition("=")
        if equals:
            found.setdefault(package.strip(), []).append(name.strip())
    return found


def _package_dir_in_script(text: str) -> Any:
    keywords = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.keyword))
    return next((ast.literal_eval(each.value) for each in keywords if each.arg == "package_dir"), None)
