"""What a top-level statement of a module defines and uses, and whether running it does anything else."""

import ast
import functools
from collections.abc import Iterator

from distbench.project.canonical import is_docstring

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

# Each workload of a file asks about all its statements again.
_STATEMENTS_KEPT = 10_000

# The functions and decorators that are known to do nothing but return a value.
_PURE_CALLS = frozenset(
    "dict list tuple set frozenset range len int float str min max sorted zip enumerate Path "  # noqa: SIM905
    "dataclass dataclasses.dataclass functools.cache functools.partial tf.function".split()
)

# With these, code can reach a definition without naming it.
_LOOKUP_FUNCTIONS = frozenset(["globals", "locals", "vars", "eval", "exec", "__import__", "import_module"])
_LOOKUP_ATTRIBUTES = frozenset(["modules", "import_module", "__subclasses__", "__globals__"])


@functools.lru_cache(_STATEMENTS_KEPT)
def nodes_of(code: ast.AST) -> tuple[ast.AST, ...]:
    """Like `ast.walk`, for code that never changes."""
    return tuple(ast.walk(code))


@functools.lru_cache(_STATEMENTS_KEPT)
def imports_in(code: ast.AST) -> tuple[ast.Import | ast.ImportFrom, ...]:
    return tuple(node for node in ast.walk(code) if isinstance(node, IMPORTS))


def split_imports(statement: ast.stmt) -> list[ast.stmt]:
    """Turns an import of several names into one import for each. Any other statement stays as it is."""
    if isinstance(statement, ast.Import):
        return [ast.Import([alias]) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
    return [statement]


def defined_names(statement: ast.stmt) -> list[str]:
    """The names that a definition, an import or an assignment binds."""
    if isinstance(statement, DEFINITIONS):
        return [statement.name]
    if isinstance(statement, IMPORTS):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return [node.id for node in stored] if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) else []


@functools.lru_cache(_STATEMENTS_KEPT)
def used_names(statement: ast.stmt) -> frozenset[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return frozenset(node.id for node in names if not isinstance(node.ctx, ast.Store))


@functools.lru_cache(_STATEMENTS_KEPT)
def attributes_and_strings(statement: ast.stmt) -> frozenset[str]:
    """The names of the attributes that it may read, directly or through a string."""
    nodes = list(ast.walk(statement))
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return frozenset([*strings, *(node.attr for node in nodes if isinstance(node, ast.Attribute))])


def never_runs(statement: ast.stmt) -> bool:
    """Whether importing the module skips it, as it does `if __name__ == "__main__":`."""
    if isinstance(statement, ast.If) and not statement.orelse:
        return ast.unparse(statement.test) == "__name__ == '__main__'"
    return is_docstring(statement)


@functools.lru_cache(_STATEMENTS_KEPT)
def only_defines(statement: ast.stmt, *, in_class: bool = False) -> bool:
    """Whether running it binds a name and has no other effect, as far as can be told from its text."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            is_module_hook = statement.name.startswith("__") and not in_class
            return not is_module_hook and (in_class or _has_pure_decorators(statement)) and _is_pure(statement.args)
        case ast.ClassDef(bases=bases, keywords=[], body=body):
            inside = all(only_defines(each, in_class=True) for each in body)
            return inside and _has_pure_decorators(statement) and all(map(_is_pure, bases))
        case ast.Assign() | ast.AnnAssign():
            return _is_pure(statement)
    return isinstance(statement, ast.Pass) or is_docstring(statement)


def _has_pure_decorators(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    calls = (each if isinstance(each, ast.Call) else ast.Call(each, [], []) for each in definition.decorator_list)
    return all(map(_is_pure, calls))


def _is_pure(code: ast.AST) -> bool:
    for node in _evaluated(code):
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in _PURE_CALLS:
            return False
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            return False
    return True


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """Walks the nodes that run at once, which those in the body of a lambda do not."""
    yield node
    for child in [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node):
        yield from _evaluated(child)


@functools.lru_cache(_STATEMENTS_KEPT)
def looks_names_up(statement: ast.stmt) -> bool:
    """Whether it may use a definition that it does not name, as through globals() or a registry of subclasses."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(name) if name in _LOOKUP_FUNCTIONS:
                return True
            case ast.Attribute(_, name) if name in _LOOKUP_ATTRIBUTES:
                return True
            case ast.FunctionDef("__init_subclass__") | ast.keyword("metaclass"):
                return True
    return False
