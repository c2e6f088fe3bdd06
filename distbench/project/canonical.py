"""Writes a syntax tree as text that is the same on every Python, without its comments, docstrings and layout.

`ast.unparse` and `ast.dump` both change between Python releases. Stored versions are digests of this text, so it must
never change. tests/unit/test_versions.py pins it.
"""

import ast
import itertools
from collections.abc import Iterator

_IGNORED_FIELDS = ("ctx", "kind", "type_comment")


def canonical(node: object) -> str:
    if isinstance(node, ast.Constant):
        # Python refuses to write a very large integer in decimal.
        return hex(node.value) if type(node.value) is int else ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return f"JoinedStr({','.join(_string_parts(node))})"
    parts = []  # loops, since generators would add frames to the stack for each level of deeply nested code
    if isinstance(node, ast.AST):
        for name, value in ast.iter_fields(node):
            # A field that a later Python adds is empty in code that an earlier one runs, so empty fields are left out.
            if name not in _IGNORED_FIELDS and (text := canonical(value)) not in ("", "[]"):
                parts.append(f"{name}={text}")
        return f"{type(node).__name__}({','.join(sorted(parts))})"
    if isinstance(node, list):
        for item in node:
            if not is_docstring(item):
                parts.append(canonical(item))
        return f"[{','.join(parts)}]"
    return "" if node is None else ascii(node)


def is_docstring(statement: object) -> bool:
    """Any constant that stands alone counts, such as the text below an attribute."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _string_parts(node: ast.JoinedStr) -> Iterator[str]:
    """Python releases cut the literal text of an f-string into different pieces, so neighbouring pieces are joined."""
    for is_literal, parts in itertools.groupby(node.values, lambda part: isinstance(part, ast.Constant)):
        if not is_literal:
            yield from map(canonical, parts)
        elif text := "".join(str(part.value) for part in parts if isinstance(part, ast.Constant)):
            yield ascii(text)
