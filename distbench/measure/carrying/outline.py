"""Splits a Python module into the pieces that can change a training independently of each other.

- A *body* is a function or a method. It matters only to a case that executes it.
- A *binding* gives a name at the top level its value: an import, a constant, a function's header, or a class without
  its methods. It matters to a case whose code mentions that name.
- The *header* of a method matters to a case that uses the class. That covers new overrides.
- An *effect* is any other statement at the top level. It matters to every case that imports the module.

Comments, docstrings and layout are part of none.
"""

import ast
import copy
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from distbench.core.stack_names import KERAS

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

# This decorator only files an object under its public names. Any other could put it into a registry.
_EXPORT = "keras_export"

# Calls of these build a value, and do nothing else.
_PURE_CALLS = frozenset({"dict", "frozenset", "list", "set", "sorted", "tuple"})

_CLASS_HOOKS = ("__new__", "__init_subclass__", "__class_getitem__")

_PIECES_KEPT = 1 << 15


class Outline:
    """The pieces of one module, as source text. Creating it raises SyntaxError or ValueError if that is not Python."""

    def __init__(self, source: bytes) -> None:
        self.bodies: dict[str, list[str]] = defaultdict(list)
        """By qualified name. A property, or a function that is defined in several branches, has several."""
        self.bindings: dict[str, list[str]] = defaultdict(list)
        self.effects: list[str] = []
        self.headers: dict[str, list[str]] = defaultdict(list)
        """Those of the methods, by the name of their class. Every class is a key."""
        self.own_imports: set[str] = set()
        """The names that are imported from Keras."""
        self.other_imports: set[str] = set()
        self.imported: set[str] = set()
        """The names of all that is imported from Keras, and of the modules and packages on the way to it."""
        self.has_star_import = False
        self._lines = source.splitlines(keepends=True)
        self._add_all(ast.parse(source).body, "")
        del self._lines

    def _add_all(self, statements: list[ast.stmt], branch: str) -> None:
        """`branch` is a comment that says under which conditions the statements run."""
        for statement in _without_docstring(statements):
            if isinstance(statement, ast.If):
                self.effects.append(ast.unparse(statement.test) + branch)
                test = " ".join(ast.unparse(statement.test).split())
                self._add_all(statement.body, f"{branch} # if {test}")
                self._add_all(statement.orelse, f"{branch} # unless {test}")
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self._add_import(statement, branch)
            else:
                self._without_bodies(statement, "")
                if not _only_binds(statement):
                    self.effects.append(ast.unparse(statement) + branch)
                if isinstance(statement, ast.ClassDef):
                    methods = [each for each in statement.body if _is_instance_method(each)]
                    self.headers[statement.name] += map(ast.unparse, methods)
                    statement.body = [each for each in statement.body if each not in methods] or [ast.Pass()]
                text = ast.unparse(statement) + branch
                for name in _bound_names(statement):
                    self.bindings[name].append(text)

    def _add_import(self, statement: ast.Import | ast.ImportFrom, branch: str) -> None:
        for alias in statement.names:
            single = copy.copy(statement)
            single.names = [alias]
            if alias.name == "*":
                self.effects.append(ast.unparse(single) + branch)
                self.has_star_import = True
            else:
                name = alias.asname or alias.name.partition(".")[0]
                self.bindings[name].append(ast.unparse(single) + branch)
                module = statement.module if isinstance(statement, ast.ImportFrom) else alias.name
                is_own = getattr(statement, "level", 0) or str(module).partition(".")[0] == KERAS
                (self.own_imports if is_own else self.other_imports).add(name)
                if is_own:
                    self.imported.update(_dotted_parts(single))

    def _without_bodies(self, statement: ast.stmt, prefix: str) -> ast.stmt:
        """Moves the bodies of a function or of a class's methods to `bodies`. Other statements keep theirs."""
        if isinstance(statement, _FUNCTIONS):
            text = b"".join(self._lines[statement.lineno - 1 : statement.end_lineno]).decode(errors="replace")
            self.bodies[prefix + statement.name].append(f"if True:\n{text}" if statement.col_offset else text)
            statement.body = [ast.Pass()]
        elif isinstance(statement, ast.ClassDef):
            members = _without_docstring(statement.body) or [ast.Pass()]
            statement.body = [self._without_bodies(each, f"{prefix}{statement.name}.") for each in members]
        return statement


def module_name(path: str) -> str:
    """The last part of the name under which a file is imported."""
    return path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]


def _dotted_parts(statement: ast.Import | ast.ImportFrom) -> list[str]:
    names = [getattr(statement, "module", None) or "", *(alias.name for alias in statement.names)]
    return [part for name in names for part in name.split(".") if part]


def _without_docstring(statements: list[ast.stmt]) -> list[ast.stmt]:
    return [each for each in statements if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))]


def _is_instance_method(statement: ast.stmt) -> bool:
    """Whether it defines a method that only an instance can use."""
    if not isinstance(statement, _FUNCTIONS) or statement.name in _CLASS_HOOKS:
        return False
    return {"classmethod", "staticmethod"}.isdisjoint(map(ast.unparse, statement.decorator_list))


def _is_export(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith(_EXPORT)


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        yield statement.name
        for decorator in filter(_is_export, statement.decorator_list):
            yield from {text.rpartition(".")[2] for text in _strings_in(decorator)} - {statement.name}
    elif isinstance(statement, ast.Assign):
        yield from (each.id for each in statement.targets if isinstance(each, ast.Name))
    elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        yield statement.target.id


def _only_binds(statement: ast.stmt) -> bool:
    """Whether a statement does nothing but give names their values. A definition is given without its bodies."""
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        exports = [each for each in statement.decorator_list if _is_export(each)]
        if exports != statement.decorator_list or getattr(statement, "keywords", None):
            return False
        return all(call in exports or _is_pure(call) for call in ast.walk(statement) if isinstance(call, ast.Call))
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
        return all(isinstance(each, ast.Name) and each.id != "__all__" for each in targets) and all(
            map(_is_pure, calls)
        )
    return isinstance(statement, ast.Pass)


def _is_pure(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id in _PURE_CALLS


def _strings_in(tree: ast.AST) -> Iterator[str]:
    return (each.value for each in ast.walk(tree) if isinstance(each, ast.Constant) and isinstance(each.value, str))


def _parsed(piece: str) -> ast.Module:
    tree = ast.parse(piece)
    for node in ast.walk(tree):
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Module)):
            node.body = _without_docstring(node.body)
    return tree


def are_same_bodies(one: list[str], other: list[str]) -> bool:
    return one == other or [ast.dump(_parsed(each)) for each in one] == [ast.dump(_parsed(each)) for each in other]


@dataclass
class Mentions:
    """The names that some code mentions."""

    local: set[str] = field(default_factory=set)
    """Plain names, which stand for a binding of the code's own module."""
    anywhere: set[str] = field(default_factory=set)
    """Attributes, imported names and strings that could be a name. They may stand for a binding of any module."""
    modules: set[str] = field(default_factory=set)
    """The modules that import statements hand over whole, and "module.name" for each single name that they take."""


def mentions(pieces: Iterable[str]) -> Mentions:
    found = Mentions()
    for each in map(_mentions, pieces):
        found.local |= each.local
        found.anywhere |= each.anywhere
        found.modules |= each.modules
    return found


@functools.lru_cache(_PIECES_KEPT)
def _mentions(piece: str) -> Mentions:
    tree, found = _parsed(piece), Mentions()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            found.local.add(node.id)
        elif isinstance(node, ast.Attribute):
            found.anywhere.add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            module = (node.module or "").rpartition(".")[2]
            found.anywhere.update(each.name for each in node.names)
            found.modules.update(f"{module}.{each.name}".removesuffix(".*") for each in node.names)
        elif isinstance(node, ast.Import):
            found.modules.update(_dotted_parts(node))
    for text in _strings_in(tree):
        if not re.search(r"\s", text):
            found.anywhere.update(re.findall(r"\w+", text))
    return found
