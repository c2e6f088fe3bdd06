"""Recognises the versions that the first release gave, so that the records stored with it stay current.

That release gave all workloads of a file one version: a digest of the whole file as `ast.unparse` writes it, and of
distbench's own source. Early releases of Python 3.12 and 3.13 quote f-strings differently from 3.11 and from their own
later releases, so the same file had two versions. Both are worked out here on any Python.
"""

import ast
import functools
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from distbench.project.canonical import is_docstring
from distbench.project.data_files import named_files
from distbench.project.sources import local_files, parse, parse_imported
from distbench.project.statements import IMPORTS, only_defines
from distbench.project.workload_code import workload_code
from distbench.system.digests import file_digest, text_digest

# The digests of its measuring code, with the usual quoting and with the other, and of its data.
_METHOD, _METHOD_WITH_REUSED_QUOTES = "76fa0cc8a1fdbc9a", "820a9a314486dfc5"
_DATASETS = "cab6a1d0d3f15ed9"

# Added workloads are looked for among this many statements at the end of a file, since each try costs a digest of it.
_LAST_STATEMENTS = 10

_QUOTES = ("'", '"', '"""', "'''")


@dataclass(frozen=True)
class BuiltinVersion:
    """A built-in workload keeps the version that the committed results have, for as long as its digest stays."""

    workload: str
    digest: str
    version: str
    aliases: list[str]
    """Its versions under the other quoting, and when distbench ran from a wheel."""


@functools.cache
def builtin_versions() -> list[BuiltinVersion]:
    return [BuiltinVersion(**row) for row in json.loads(Path(__file__).with_name("first_release.json").read_bytes())]


def first_release_versions(file: Path, workloads: Collection[str], method_version: str) -> dict[str, set[str]]:
    """The versions that the first release gave each of these workloads as it is now, if it used the same method."""
    if method_version != _METHOD or not workloads:
        return {workload: set() for workload in workloads}
    body = parse(file).body
    versions_without = functools.cache(functools.partial(_versions_without, file))
    return {
        workload: set().union(*map(versions_without, _possible_additions(body, file, workload)))
        for workload in workloads
    }


def _versions_without(file: Path, added: range) -> set[str]:
    """The versions of the file as it is without the top-level statements at these positions."""

    def read_modules() -> list[tuple[ast.Module, Path]]:
        main = ast.Module([each for index, each in enumerate(parse(file).body) if index not in added], [])
        files = local_files(file, main, whole_project=False)
        return [(main if each == file else parse_imported(each), each.parent) for each in files]

    modules = read_modules()
    data = [sorted({file_digest(path) for path in named_files(*module)}) for module in modules]

    def parts(reuses_quotes: bool | None) -> list[str]:
        texts = (ast.unparse(_AsReleased(reuses_quotes).visit(tree)) for tree, _ in read_modules())  # it changes them
        return [part for text, digests in zip(texts, data, strict=True) for part in (text, *digests)]

    # This Python's own quoting is tried too, since it is exact where the imitation may miss a rare f-string.
    native = parts(None)
    forms = [(_METHOD, native), (_METHOD_WITH_REUSED_QUOTES, native)]
    if any(isinstance(node, ast.JoinedStr) for tree, _ in modules for node in ast.walk(tree)):
        forms += [(_METHOD, parts(False)), (_METHOD_WITH_REUSED_QUOTES, parts(True))]
    return {text_digest([method, _DATASETS, *each]) for method, each in forms}


def _possible_additions(body: list[ast.stmt], file: Path, workload: str) -> Iterator[range]:
    """Which statements may have been added since, without affecting the workload: none, the last ones, or one class."""
    yield range(0)
    kept = workload_code(file, workload, whole_project=False).get(file, [])
    kept_lines = {each.lineno for each in kept if not isinstance(each, IMPORTS)}
    at_end = True
    for index in reversed(range(len(body))[-_LAST_STATEMENTS:]):
        is_unused = body[index].lineno not in kept_lines and only_defines(body[index])
        if at_end := at_end and is_unused:
            yield range(index, len(body))
        if is_unused and isinstance(body[index], ast.ClassDef):
            yield range(index, index + 1)


class _AsReleased(ast.NodeTransformer):
    """Drops docstrings. Unless `reuses_quotes` is None, it also replaces each f-string by its text in that quoting."""

    def __init__(self, reuses_quotes: bool | None) -> None:
        self._reuses_quotes = reuses_quotes

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if is_docstring(node) else self.generic_visit(node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        """A format specification is an f-string too, but it has no quotes."""
        node.value = self.visit(node.value)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        self.generic_visit(node)
        if self._reuses_quotes is None:
            return node
        text = ast.unparse(node).removeprefix("f")
        width = 3 if len(text) > 6 and text[:3] in _QUOTES else 1
        inside = text[width:-width]
        literal = "\0".join(str(part.value) for part in node.values if isinstance(part, ast.Constant))
        free = (each for each in _QUOTES if each not in (literal if self._reuses_quotes else inside))
        quote = next(free, None)
        return ast.Name(f"f{quote}{inside}{quote}") if quote else node
