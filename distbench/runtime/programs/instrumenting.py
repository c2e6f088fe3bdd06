"""Loads the user's code so that distbench is asked before each of its calls. Lines and columns stay as they are.

`f(x)` becomes `HOOK(site, f)(x)`. The hook returns `f` itself or a stand-in, so a call that it leaves alone sees the
same frames as without it.
"""

import ast
import importlib.machinery
import linecache
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from distbench.project import notebooks
from distbench.runtime.process.callers import is_users

Site = tuple[str, int, int, int, int]
"""The file of a call, and the line and column of its start and of its end."""

HOOK = "__distbench_callee__"

# Such a decorator compiles a function's bytecode, in which it would not know the hook.
_COMPILING_DECORATOR = re.compile(r"jit|vectorize")

trees: dict[str, ast.Module] = {}
"""The syntax tree of each file that has been loaded, as it was written."""
listeners: list[Callable[[Site, Any], Any]] = []
"""While a script runs, this holds the function that chooses what is called."""

_code: dict[str, CodeType] = {}


def callee(site: Site, function: Any) -> Any:
    return listeners[-1](site, function) if listeners else function


class _AskBeforeCalls(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node  # Keras saves a lambda's bytecode

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_compiled = any(_COMPILING_DECORATOR.search(ast.unparse(each)) for each in node.decorator_list)
        return node if is_compiled else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        site: Any = (self._file, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        node.func = ast.copy_location(ast.Call(ast.Name(HOOK, ast.Load()), [ast.Constant(site), node.func], []), node)
        return node


def code_of(file: str) -> CodeType:
    """The code of a script, a module or a notebook. The namespace that runs it needs `callee` under the name HOOK."""
    if file not in _code:
        source: str | bytes
        if file.endswith(notebooks.SUFFIX):
            source = notebooks.notebook_source(Path(file))
            linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        else:
            source = Path(file).read_bytes()
        trees[file] = ast.parse(source, file)
        tree = ast.fix_missing_locations(_AskBeforeCalls(file).visit(ast.parse(source, file)))
        _code[file] = compile(tree, file, "exec", dont_inherit=True)
    return _code[file]


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)[HOOK] = callee
        exec(code_of(self.path), vars(module))


class UsersModules:
    """As a finder on `sys.meta_path`, it gives the user's own modules the hook."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if not (spec and spec.origin and type(spec.loader) is importlib.machinery.SourceFileLoader):
            return None
        if is_users(spec.origin):
            spec.loader = _Loader(name, spec.origin)
        return spec


def forget_users_modules() -> None:
    """Makes the next import of each run it again, as a new process would."""
    own = [name for name, each in list(sys.modules.items()) if isinstance(_namespace(each).get("__loader__"), _Loader)]
    for name in own:
        del sys.modules[name]
        package, _, child = name.rpartition(".")
        _namespace(sys.modules.get(package)).pop(child, None)  # a namespace package would keep the old module


def _namespace(module: object) -> dict[str, Any]:
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
