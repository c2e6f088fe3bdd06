"""Takes from a workload's file, and the local modules that it imports, just the code that one workload needs."""

import ast
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from distbench.project.sources import import_root, locate_module, parse
from distbench.project.statements import DEFINITIONS, defined_names

_OURS = "distbench"


@dataclass(frozen=True)
class Slice:
    imports: list[str]
    code: str
    name: str
    """The workload's, in `code`."""
    files: list[Path]
    """Those that it has code from."""
    borrowed: set[str]
    """What it takes from distbench."""


@dataclass
class _Module:
    path: Path
    statements: list[ast.stmt]
    needed: set[int] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)


def slice_workload(file: Path, workload: str, reserved: Collection[str]) -> Slice:
    """As one module. A name that is `reserved`, or that two modules define, gets a number."""
    return _Slicer(file, reserved).slice(workload)


class _Slicer:
    def __init__(self, file: Path, reserved: Collection[str]) -> None:
        self._file, self._roots = file, [file.parent, import_root(file)]
        self._modules: dict[Path, _Module] = {}
        self._taken = set(reserved)
        self._imports: dict[str, None] = {}
        self._borrowed: set[str] = set()
        self._emitted: set[Path] = set()
        self._files: list[Path] = []

    def slice(self, workload: str) -> Slice:
        main = self._module(self._file)
        self._need(main, workload)
        for module in self._modules.values():
            self._name(module)
        statements = list(self._emit(main))
        pieces = (
            f"\n\n{ast.unparse(each)}\n\n" if isinstance(each, DEFINITIONS) else ast.unparse(each)
            for each in statements
        )
        code = "\n".join(pieces).replace("\n" * 5, "\n" * 3).strip()
        return Slice(list(self._imports), code, main.renamed.get(workload, workload), self._files, self._borrowed)

    def _module(self, path: Path) -> _Module:
        """Whatever it does on import, beyond defining names, is needed."""
        if path not in self._modules:
            statements = [each for statement in parse(path).body for each in self._split(statement, path)]
            module = self._modules[path] = _Module(path, statements)
            for index, statement in enumerate(statements):
                if _has_effect(statement):
                    self._include(module, index)
        return self._modules[path]

    def _split(self, statement: ast.stmt, path: Path) -> Iterator[ast.stmt]:
        """An import for each name."""
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            names = statement.names
            if names[0].name == "*" and (local := self._locate(statement.module or "", statement.level, path)):
                offered = {name for each in self._module(local).statements for name in defined_names(each)}
                names = [ast.alias(name) for name in sorted(offered) if not name.startswith("_")]
            yield from (ast.ImportFrom(statement.module, [alias], statement.level) for alias in names)
        else:
            yield statement

    def _locate(self, dotted: str, level: int, path: Path) -> Path | None:
        return locate_module(dotted, level, path, self._roots)

    def _source(self, module: _Module, statement: ast.stmt) -> tuple[_Module, str | None] | None:
        """For an import of local code: the module, and the name in it unless it is the module itself."""
        if isinstance(statement, ast.Import):
            whole = self._locate(statement.names[0].name, 0, module.path)
            return (self._module(whole), None) if whole else None
        if isinstance(statement, ast.ImportFrom):
            name, dotted = statement.names[0].name, statement.module or ""
            if whole := self._locate(f"{dotted}.{name}".lstrip("."), statement.level, module.path):
                return self._module(whole), None
            home = self._locate(dotted, statement.level, module.path)
            return (self._module(home), name) if home else None
        return None

    def _need(self, module: _Module, name: str) -> None:
        for index, statement in enumerate(module.statements):
            if name in defined_names(statement):
                self._include(module, index)

    def _include(self, module: _Module, index: int) -> None:
        if index in module.needed:
            return
        module.needed.add(index)
        statement = module.statements[index]
        if source := self._source(module, statement):
            if source[1]:
                self._need(source[0], source[1])
            return
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                self._need(module, node.id)
        for other in module.statements:
            if _is_used(other, statement) and (source := self._source(module, other)) and source[1] is None:
                for name in _attributes(statement, _written(other)):
                    self._need(source[0], name)

    def _name(self, module: _Module) -> None:
        kept = (module.statements[index] for index in sorted(module.needed))
        own = (
            name for each in kept if not isinstance(each, ast.Import | ast.ImportFrom) for name in defined_names(each)
        )
        for name in dict.fromkeys(own):
            numbered = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
            module.renamed[name] = next(each for each in numbered if each not in self._taken)
            self._taken.add(module.renamed[name])

    def _flat(self, module: _Module, name: str) -> str:
        """What a module's name is called in the slice. It may have imported that name itself."""
        for statement in module.statements if name not in module.renamed else ():
            if name in defined_names(statement) and (source := self._source(module, statement)) and source[1]:
                return self._flat(source[0], source[1])
        return module.renamed.get(name, name)

    def _emit(self, module: _Module) -> Iterator[ast.stmt]:
        """In the order in which Python would run it."""
        if module.path in self._emitted:
            return
        self._emitted.add(module.path)
        kept = [module.statements[index] for index in sorted(module.needed)]
        names = {name: self._flat(module, name) for each in kept for name in defined_names(each)}
        self._files += [module.path] * bool(kept)
        for statement in kept:
            if source := self._source(module, statement):
                yield from self._emit(source[0])
                if source[1] is None:
                    used = sorted({name for each in kept for name in _attributes(each, _written(statement))})
                    yield self._namespace(_written(statement), {name: self._flat(source[0], name) for name in used})
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                yield from self._outside(statement)
            else:
                if isinstance(statement, DEFINITIONS):
                    statement.name = names[statement.name]
                _rename(statement, names)
                yield statement

    def _namespace(self, dotted: str, members: Mapping[str, str]) -> ast.stmt:
        """Stands for a module that was imported whole."""
        self._imports["from types import SimpleNamespace"] = None
        first, *inner = dotted.split(".")
        text = f"SimpleNamespace({', '.join(f'{name}={flat}' for name, flat in members.items())})"
        for part in reversed(inner):
            text = f"SimpleNamespace({part}={text})"
        return ast.parse(f"{first} = {text}").body[0]

    def _outside(self, statement: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        alias = statement.names[0]
        home = statement.module or "" if isinstance(statement, ast.ImportFrom) else alias.name
        if home.partition(".")[0] != _OURS:
            self._imports[ast.unparse(statement)] = None
        elif isinstance(statement, ast.Import) or alias.name == "datasets":
            self._borrowed |= {"Skip", "fashion_mnist"}
            whole = "Workload=Workload, Skip=Skip, fashion_mnist=fashion_mnist"
            self._imports["from types import SimpleNamespace"] = None
            yield from ast.parse(
                f"{defined_names(statement)[0]} = SimpleNamespace({whole}, datasets=SimpleNamespace({whole}))"
            ).body
        else:
            self._borrowed.add(alias.name)
            yield from ast.parse(f"{alias.asname} = {alias.name}" if alias.asname else "").body


def _rename(node: ast.AST, names: Mapping[str, str]) -> None:
    """A function's parameters and a class's attributes keep their names, since others refer to them."""
    if isinstance(node, ast.Name):
        node.id = names.get(node.id, node.id)
    inner = names
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        inner = {old: new for old, new in names.items() if old not in parameters}
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.ClassDef) and isinstance(child, ast.Assign | ast.AnnAssign):
            _rename(child.value or child, names if child.value else {})
        else:
            _rename(child, names if isinstance(child, ast.arguments) else inner)


def _has_effect(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()) | ast.If(ast.Compare(ast.Name("__name__"))):
            return False
        case ast.ImportFrom("__future__") | ast.ImportFrom(names=[ast.alias("*")]):
            return True
    return not defined_names(statement)


def _written(statement: ast.stmt) -> str:
    """How the code refers to what an import brings."""
    assert isinstance(statement, ast.Import | ast.ImportFrom)
    return statement.names[0].asname or statement.names[0].name


def _is_used(statement: ast.stmt, within: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) and any(_attributes(within, _written(statement)))


def _attributes(statement: ast.stmt, owner: str) -> Iterator[str]:
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute))
    return (node.attr for node in nodes if ast.unparse(node.value) == owner)
