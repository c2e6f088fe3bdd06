"""Reads and changes the keyword arguments of a call that is written as Python source."""

import ast
from collections.abc import Collection


def _call(source: str) -> ast.Call | None:
    node = ast.parse(source, mode="eval").body
    return node if isinstance(node, ast.Call) else None


def keywords(source: str) -> list[str]:
    """The names of the call's keyword arguments. An expression that is not a call has none."""
    call = _call(source)
    return [each.arg for each in call.keywords if each.arg] if call else []


def keeping(source: str, kept: Collection[str]) -> str:
    """The call with only these of its keyword arguments."""
    if not (call := _call(source)):
        return source
    call.keywords = [each for each in call.keywords if each.arg in kept]
    return ast.unparse(call)


def with_arguments(source: str, *arguments: str) -> str:
    """The call with further arguments, such as "clipnorm=1.0". They replace any of the same name."""
    call, added = _call(source), _call(f"f({', '.join(arguments)})")
    assert call and added, source
    names = {each.arg for each in added.keywords}
    call.keywords = [*(each for each in call.keywords if each.arg not in names), *added.keywords]
    return ast.unparse(call)
