"""What can be told about a workload file without running it: its version and the packages it requires."""

import ast
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from distbench.errors import WorkloadError

PACKAGE = Path(__file__).resolve().parent

# Any edit in train/ gives every record a new version. Where it leaves all that is measured as it was, the new digest
# is listed here with the one that stored records have, so that they stay comparable.
_SAME_METHOD = {"c615bf5cd81aa515": "76fa0cc8a1fdbc9a"}

# Hand-written code stays far below these. Python's own passes over a syntax tree fail not far above.
MOST_SOURCE_BYTES = 5 * 10**6
MOST_NESTING = 200

_READING_CALL = re.compile(r"^(load|read)|from(txt|file)$|Dataset$")
_WRITING_CALL = re.compile(r"^(save|write|dump|to_?(csv|file|parquet|pickle))|Checkpoint$|Writer$")


def suite_files(folder: Path) -> list[Path]:
    return sorted(folder.resolve().rglob("*.py"))


def record_version(file: Path) -> str:
    """Changes with the workload's code, the data files that it reads, and the measuring code."""
    method = _package_digest("train")
    parts = [_SAME_METHOD.get(method, method), _package_digest("datasets")]
    for tree, folder in _local_modules(file):
        parts.append(_code(tree))
        parts += sorted({file_digest(path) for path in _input_files(tree, folder)})
    return _digest(parts)


def code_version(file: Path) -> str:
    """Of the workload's code and the measuring code, as they are on disk at this moment. Data is left out."""
    method = [_source_digest(path.read_bytes()) for path in sorted((PACKAGE / "train").glob("*.py"))]
    return _digest(method + [_code(tree) for tree, _ in _local_modules(file)])


def input_digests(file: Path) -> tuple[tuple[str, str], ...]:
    """Of the data files that it names. None if it saves anything, since it may then change them itself."""
    modules = list(_local_modules(file))
    calls = (node.func for tree, _ in modules for node in ast.walk(tree) if isinstance(node, ast.Call))
    if any(_WRITING_CALL.search(ast.unparse(call).rpartition(".")[2]) for call in calls):
        return ()
    paths = {path.absolute() for tree, folder in modules for path in _input_files(tree, folder)}
    return tuple((str(path), file_digest(path)) for path in sorted(paths))


def series_version(file: Path) -> str:
    """asv stores judged values, so their version follows the judge as well."""
    return _digest([record_version(file), _package_digest("judge")])


def harness_version() -> str:
    """Changes with any of distbench's code that has a hand in measuring."""
    folders = (PACKAGE, *(PACKAGE / name for name in ("train", "measure", "judge", "records")))
    return _digest([file_digest(path) for folder in folders for path in sorted(folder.glob("*.py"))])


def required_packages(files: Iterable[Path]) -> tuple[str, ...]:
    """Every literal `requires` of a class in these files, or in the local modules that they import."""
    found: set[str] = set()
    for file in files:
        for tree, _ in _local_modules(file):
            for node in ast.walk(tree):
                if isinstance(node, ast.ClassDef):
                    found.update(_literal_requires(node))
    return tuple(sorted(found))


def _literal_requires(node: ast.ClassDef) -> Iterator[str]:
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name("requires")], value) | ast.AnnAssign(ast.Name("requires"), _, value):
                for item in getattr(value, "elts", []):
                    if isinstance(item, ast.Constant) and isinstance(item.value, str):
                        yield item.value


def parse(file: Path) -> ast.Module:
    try:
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


def _shallow(tree: ast.Module) -> ast.Module:
    level: list[ast.AST] = [tree]
    for _ in range(MOST_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RecursionError
    return tree


def _local_modules(file: Path) -> Iterator[tuple[ast.Module, Path]]:
    """The file and the user's own modules that it imports, directly or not, each with its folder."""
    queue = [file]
    for path in queue:
        try:
            tree = parse(path)
        except WorkloadError:
            if path == file:
                raise
            tree = ast.parse(f"bytes = {file_digest(path)!r}")  # it may be fine for Python, or never be imported
        yield tree, path.parent
        for candidate in _imported_paths(tree, path, [file.parent, import_root(file)]):
            if candidate not in queue and candidate.is_file() and not candidate.is_relative_to(PACKAGE):
                queue.append(candidate)


def import_root(file: Path) -> Path:
    """The folder above the outermost package that holds the file. Built-in workloads stop at distbench."""
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder not in (PACKAGE, folder.parent):
        folder = folder.parent
    return folder


def _imported_paths(tree: ast.Module, path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            folders, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = list(path.parents)[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for folder in folders:
            for name in names:
                target = folder
                for part in name.split("."):
                    yield target / f"{part}.py"
                    target /= part
                    yield target / "__init__.py"


def _input_files(tree: ast.Module, folder: Path) -> Iterator[Path]:
    """Files named in a call that reads, such as np.load("x.npz"), directly or through a variable.

    Not every file that the code names: one that training writes would change the version with each run.
    """
    assigned: dict[str, ast.AST] = {}
    nodes: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], value):
                assigned[name] = value
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if _READING_CALL.search(name):
                nodes.append(node)
    working_folder = Path(os.environ.get("ASV_CONF_DIR", "."))  # asv discovers from a temporary one
    for node in nodes:
        nodes += ast.iter_child_nodes(node)
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name in assigned:
                nodes.append(assigned.pop(name))
            case ast.Constant(str(text)):
                # Unlike Path.is_file, this takes a text that is too long to be a name.
                yield from filter(os.path.isfile, (folder / text, working_folder / text))


def _code(tree: ast.Module) -> str:
    """The code without its comments, docstrings and layout."""

    class DropDocstrings(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
            return None if isinstance(node.value, ast.Constant) else node

    return ast.unparse(DropDocstrings().visit(tree))


@functools.cache
def _source_digest(source: bytes) -> str:
    try:
        return _digest([_code(ast.parse(source))])
    except SyntaxError:
        return "unreadable"


@functools.cache
def _package_digest(name: str) -> str:
    folder = PACKAGE / name
    code = [_code(parse(path)) for path in sorted(folder.glob("*.py"))]
    return _digest(code + [file_digest(path) for path in sorted(folder.glob("*.npz"))])


def file_digest(path: Path) -> str:
    try:
        status = path.stat()
        return _content_digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return "unreadable"


@functools.cache
def _content_digest(path: Path, stamp: object) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _digest(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]
