"""Tells from a script's code where a call of `fit` can still follow, so that nothing after the last one has to run.

It goes by names alone. So any method called `fit` counts, and so does any mention of a function that may call one.
"""

import ast
from collections.abc import Iterable, Iterator, Set

Position = tuple[int, int]
"""A line and a column in a module."""

_FIT_NAMES = frozenset(["fit", "fit_generator"])
# With these, a script runs code that its imports do not show.
_DYNAMIC_NAMES = frozenset(["exec", "run_path", "run_module", "import_module", "__import__", "getattr"])

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These run when their object is created, called or entered, under whatever name it has.
_IMPLICIT_METHODS = ("__init__", "__post_init__", "__call__", "__enter__", "__iter__", "__next__")


def _mentioned(node: ast.AST) -> str:
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        return node.id if isinstance(node, ast.Name) else node.attr
    return ""


def may_call_fit(trees: Iterable[ast.Module]) -> bool:
    """Whether these modules mention `fit`, or run further code that cannot be read beforehand."""
    return any(_mentioned(node) in _FIT_NAMES | _DYNAMIC_NAMES for tree in trees for node in ast.walk(tree))


def names_leading_to_fit(trees: Iterable[ast.Module]) -> frozenset[str]:
    """`fit`, and the names of the functions, classes and variables through which it may be called."""
    definitions = [each for tree in trees for node in ast.walk(tree) for each in _definitions(node)]
    names = set(_FIT_NAMES)
    while more := {name for name, used in definitions if name not in names and not used.isdisjoint(names)}:
        names |= more
    return frozenset(names)


def _definitions(node: ast.AST) -> Iterator[tuple[str, set[str]]]:
    """Yields each name that the node defines, with the names that using it may call."""
    if isinstance(node, _FUNCTIONS) and node.name not in _IMPLICIT_METHODS:
        yield node.name, set(map(_mentioned, ast.walk(node)))
    elif isinstance(node, ast.ClassDef):
        implicit = (each for each in node.body if isinstance(each, _FUNCTIONS) and each.name in _IMPLICIT_METHODS)
        yield node.name, {_mentioned(each) for part in [*implicit, *node.bases] for each in ast.walk(part)}
    elif isinstance(node, ast.alias) and node.asname:
        yield node.asname, {node.name}
    elif isinstance(node, ast.Assign):
        # What a call returns, such as the history from fit(), is not the function that was called.
        called = {each.func for each in ast.walk(node.value) if isinstance(each, ast.Call)}
        is_lambda = isinstance(node.value, ast.Lambda)
        held = {_mentioned(each) for each in ast.walk(node.value) if is_lambda or each not in called}
        for target in node.targets:
            if isinstance(target, ast.Name | ast.Attribute):
                yield target.id if isinstance(target, ast.Name) else target.attr, held


def fit_may_follow(tree: ast.Module, position: Position, names: Set[str]) -> bool:
    """Whether the function or module that runs at `position` may still use one of the names before it returns."""
    scope: ast.AST = tree
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS) and (node.body[0].lineno, 0) <= position <= _end(node):
            scope = node
    return any(end > position for end in _last_uses(scope, names, (0, 0), (0, 0)))


def _last_uses(node: ast.AST, names: Set[str], call_end: Position, loop_end: Position) -> Iterator[Position]:
    """For each mention of a name, the position up to which its call is still to come. A loop may repeat it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _FUNCTIONS):
            continue
        own_call_end = _end(child) if isinstance(child, ast.Call | ast.stmt) else call_end
        own_loop_end = max(loop_end, (_end(child)[0], _end(child)[1] + 1)) if isinstance(child, _LOOPS) else loop_end
        if _mentioned(child) in names:
            yield max(call_end, loop_end)
        yield from _last_uses(child, names, own_call_end, own_loop_end)


def _end(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or 0, node.end_col_offset or 0
