"""Recognises the versions that the first release gave, so that the records stored with it stay current.

That release gave all workloads of a file one version: a digest of the whole file as `ast.unparse` writes it, and of
distbench's own source. Early releases of Python 3.12 and 3.13 quote f-strings differently from 3.11 and from their own
later releases, so the same file had two versions. Both are worked out here on any Python.
"""

import ast
import copy
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from distbench.project.canonical import is_docstring
from distbench.project.data_files import named_files
from distbench.project.sources import local_modules, parse
from distbench.project.statements import IMPORTS, only_defines
from distbench.project.workload_code import workload_code
from distbench.system.digests import file_digest, text_digest

# The digests of its measuring code, with the usual quoting and with the other, and of its data.
_METHOD, _METHOD_WITH_REUSED_QUOTES = "76fa0cc8a1fdbc9a", "820a9a314486dfc5"
_DATASETS = "cab6a1d0d3f15ed9"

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


def first_release_versions(file: Path, workload: str, method_version: str) -> Iterator[str]:
    """The versions that the first release gave this workload as it is now, if it measured by the same method."""
    if method_version != _METHOD:
        return
    for tree in _earlier_forms(file, workload):
        modules = list(local_modules(file, tree))
        data = [sorted({file_digest(path) for path in named_files(*module)}) for module in modules]
        for method in (_METHOD, _METHOD_WITH_REUSED_QUOTES):
            # This Python's own quoting is tried too, since it is exact where the imitation may miss a rare f-string.
            for reuses_quotes in (method != _METHOD, None):
                texts = (ast.unparse(_AsReleased(reuses_quotes).visit(copy.deepcopy(each))) for each, _ in modules)
                parts = [part for text, digests in zip(texts, data, strict=True) for part in (text, *digests)]
                yield text_digest([method, _DATASETS, *parts])


def _earlier_forms(file: Path, workload: str) -> Iterator[ast.Module]:
    """The file as it is, and as it was before workloads were added to its end or one was added elsewhere."""
    tree = parse(file)
    yield tree
    kept = workload_code(file, workload).get(file, [])
    kept_lines = {each.lineno for each in kept if not isinstance(each, IMPORTS)}
    body, at_end = tree.body, True
    for index, statement in reversed(list(enumerate(body))):
        if statement.lineno in kept_lines or not only_defines(statement):
            at_end = False
        elif at_end:
            yield ast.Module(body[:index], [])
        if statement.lineno not in kept_lines and isinstance(statement, ast.ClassDef) and body[index + 1 :]:
            yield ast.Module([*body[:index], *body[index + 1 :]], [])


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
