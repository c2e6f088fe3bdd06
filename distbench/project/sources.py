"""Reads a workload file without running it: its syntax tree, the local modules it imports and the packages it needs."""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.project import notebooks
from distbench.project.layout import STACK_PACKAGES, SourceFolder, source_folders
from distbench.project.statements import imports_in, nodes_of
from distbench.system.digests import file_digest
from distbench.system.paths import PACKAGE

# Hand-written code stays far below these. Python's own passes over a syntax tree fail not far above.
MOST_SOURCE_BYTES = 5 * 10**6
MOST_NESTING = 200

MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")

_MODULES_KEPT = 256


def suite_files(folder: Path) -> list[Path]:
    return sorted(folder.resolve().rglob("*.py"))


def required_packages(files: Iterable[Path]) -> tuple[str, ...]:
    """Every literal `requires` of a class in these files, or in the local modules that they import."""
    trees = {tree for file in files for tree, _ in local_modules(file)}
    classes = (node for tree in trees for node in nodes_of(tree) if isinstance(node, ast.ClassDef))
    return tuple(sorted({name for node in classes for name in literal_strings(node, "requires") or ()}))


def literal_strings(node: ast.ClassDef, attribute: str) -> list[str] | None:
    """The literal strings in the list that a class assigns to an attribute, or None if it does not assign it."""
    found = None
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if name == attribute:
                items = (item.value for item in getattr(value, "elts", []) if isinstance(item, ast.Constant))
                found = [*(found or []), *(item for item in items if isinstance(item, str))]
    return found


def parse(file: Path) -> ast.Module:
    """The code of a Python file or a notebook. A saved model has none, so its digest stands in."""
    if file.suffix in MODEL_SUFFIXES:
        return _digest_as_code(file)
    try:
        if file.suffix == notebooks.SUFFIX:
            return _shallow(ast.parse(notebooks.notebook_source(file)))
        if file.stat().st_size > MOST_SOURCE_BYTES:
            raise WorkloadError(f"{file} is larger than the limit of {MOST_SOURCE_BYTES // 10**6} MB for code")
        return _shallow(ast.parse(file.read_bytes()))
    except (RecursionError, MemoryError):
        raise WorkloadError(f"{file} is nested deeper than the limit of {MOST_NESTING} levels") from None
    except OSError as error:
        raise WorkloadError(f"cannot read {file}: {error.strerror}") from None
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise WorkloadError(f"{file} does not load{line}: SyntaxError: {error.msg}") from None
    except ValueError:
        raise WorkloadError(f"{file} does not load: it is not Python source saved as UTF-8") from None


def parse_imported(path: Path) -> ast.Module:
    """A module that cannot be parsed may be fine for the stack's Python, or never run, so its digest stands in."""
    try:
        return parse(path)
    except WorkloadError:
        return _digest_as_code(path)


def _digest_as_code(path: Path) -> ast.Module:
    return ast.parse(f"bytes = {file_digest(path)!r}")


@functools.lru_cache(_MODULES_KEPT)
def _parsed_once(path: Path, content_digest: str, *, is_main: bool) -> ast.Module:
    return parse(path) if is_main else parse_imported(path)


def _shallow(tree: ast.Module) -> ast.Module:
    level: list[ast.AST] = [tree]
    for _ in range(MOST_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RecursionError
    return tree


def local_modules(
    file: Path, main: ast.Module | None = None, *, whole_project: bool = True
) -> Iterator[tuple[ast.Module, Path]]:
    """The file and the user's own modules that it imports, directly or not, each with its folder.

    If `main` is given, it stands in for the file's content. The first release's versions depend on this order. Without
    `whole_project`, only modules beside the file or its package count, as they did for earlier versions. Callers must
    not change the trees.
    """
    return ((tree, path.parent) for tree, path in _local_modules(file, main, whole_project=whole_project))


def local_files(file: Path, main: ast.Module | None = None, *, whole_project: bool = True) -> list[Path]:
    """The files of the `local_modules`."""
    return [path for _, path in _local_modules(file, main, whole_project=whole_project)]


def _local_modules(file: Path, main: ast.Module | None, *, whole_project: bool) -> Iterator[tuple[ast.Module, Path]]:
    queue, project = [file], source_folders(file.parent) if whole_project else []
    roots = file.parent, import_root(file)
    for path in queue:
        tree = main if main and path == file else _parsed_once(path, file_digest(path), is_main=path == file)
        yield tree, path
        for candidate in _candidates(tree, path, roots, tuple(project)):
            if candidate not in queue and candidate.is_file():
                queue.append(candidate)


@functools.lru_cache(4 * _MODULES_KEPT)
def _candidates(
    tree: ast.Module, path: Path, roots: tuple[Path, ...], project: tuple[SourceFolder, ...]
) -> tuple[Path, ...]:
    """The files outside distbench that a module's imports could mean, whether or not they exist."""
    found = dict.fromkeys(_imported_paths(tree, path, list(roots), list(project)))
    return tuple(each for each in found if not each.is_relative_to(PACKAGE))


def import_root(file: Path) -> Path:
    """The folder above the outermost package that holds the file. Built-in workloads stop at distbench."""
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder not in (PACKAGE, folder.parent):
        folder = folder.parent
    return folder


def locate_module(
    dotted: str, level: int, importer: Path, roots: list[Path], project: list[SourceFolder] | None = None
) -> Path | None:
    """The user's own file that an import names. `level` counts the leading dots of a relative import.

    `roots` are the workload's folder and its `import_root`. The folders of the `project` are searched after them, and
    by default they are those of the project around the workload.
    """
    if not level and dotted.partition(".")[0] == PACKAGE.name:
        return None
    parts = list(filter(None, dotted.split(".")))
    for folder in _folders_to_search(parts, level, importer, roots, project):
        if target := folder.place_of(parts):
            for candidate in (Path(f"{target}.py"), target / "__init__.py"):
                if candidate.is_file() and candidate != importer:
                    return candidate
    return None


def _folders_to_search(
    parts: list[str], level: int, importer: Path, roots: list[Path], project: list[SourceFolder] | None
) -> Iterator[SourceFolder]:
    """The project's folders come after Python's own library, and never stand in for a package of the stack.

    Keras is imported before any workload, so even one that lies in a checkout of Keras gets the stack's.
    """
    if not level and parts[:1] == ["keras"]:
        return
    yield from map(SourceFolder, list(importer.parents)[level - 1 : level] if level else roots)
    if not level and parts and parts[0] not in sys.stdlib_module_names and parts[0] not in STACK_PACKAGES:
        yield from source_folders(roots[0]) if project is None else project


def _imported_paths(tree: ast.Module, path: Path, roots: list[Path], project: list[SourceFolder]) -> Iterator[Path]:
    for node in imports_in(tree):
        if isinstance(node, ast.Import):
            level, names = 0, [alias.name for alias in node.names]
        else:
            level, names = node.level, [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        modules = [name.split(".") for name in names]
        searched = [list(_folders_to_search(parts, level, path, roots, project)) for parts in modules]
        for folder in max(searched, key=len):
            for parts in (parts for parts, folders in zip(modules, searched, strict=True) if folder in folders):
                for target in filter(None, (folder.place_of(parts[: end + 1]) for end in range(len(parts)))):
                    yield Path(f"{target}.py")
                    yield target / "__init__.py"


def names_in_code(file: Path) -> set[str]:
    """The names and attributes that occur in a file, and in the user's modules that it imports."""
    nodes = (node for tree, _ in local_modules(file) for node in nodes_of(tree))
    return {name for node in nodes for field in ("id", "attr") if (name := getattr(node, field, ""))}


def keywords_in_code(file: Path) -> set[str]:
    """The names of the keyword arguments and of the functions that are defined in the same code."""
    nodes = (node for tree, _ in local_modules(file) for node in nodes_of(tree))
    return {
        (node.arg or "") if isinstance(node, ast.keyword) else node.name
        for node in nodes
        if isinstance(node, ast.keyword | ast.FunctionDef)
    }


def strings_in_code(file: Path) -> set[str]:
    """The literal strings in a file, and in the user's modules that it imports."""
    nodes = (node for tree, _ in local_modules(file) for node in nodes_of(tree))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
