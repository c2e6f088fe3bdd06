"""Extracts just the code that one workload needs from its file and from the local modules that it imports."""

import ast
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distbench.project.sources import import_root, locate_module, parse
from distbench.project.statements import DEFINITIONS, defined_names, split_imports

_DISTBENCH = "distbench"


@dataclass(frozen=True)
class Slice:
    """A workload's code as one module, with the imports that it needs listed separately."""

    imports: list[str]
    code: str
    name: str
    """The name of the workload's class in `code`."""
    files: list[Path]
    """The files from which code was taken."""
    from_distbench: set[str]
    """The names that the code imports from distbench. The script must define them itself."""


@dataclass
class _Module:
    path: Path
    statements: list[ast.stmt]
    needed: set[int] = field(default_factory=set)
    """The indices of the statements that go into the slice."""
    renamed: dict[str, str] = field(default_factory=dict)
    """For each name that those statements define, its name in the slice."""


def slice_workload(file: Path, workload: str, reserved: Collection[str]) -> Slice:
    """Merges the code that a workload needs into one module.

    A name that is `reserved`, or that another module also defines, gets a number as a suffix.
    """
    return _Slicer(file, reserved).slice(workload)


class _Slicer:
    def __init__(self, file: Path, reserved: Collection[str]) -> None:
        self._file, self._roots = file, [file.parent, import_root(file)]
        self._modules: dict[Path, _Module] = {}
        self._taken_names = set(reserved)
        self._imports: dict[str, None] = {}
        self._from_distbench: set[str] = set()
        self._namespaces: dict[str, Any] = {}
        self._emitted: set[Path] = set()
        self._files: list[Path] = []

    def slice(self, workload: str) -> Slice:
        main = self._load_module(self._file)
        self._include_name(main, workload)
        for module in self._modules.values():
            self._assign_names(module)
        statements = list(self._emit(main))
        pieces = (
            f"\n\n{ast.unparse(each)}\n\n" if isinstance(each, DEFINITIONS) else ast.unparse(each)
            for each in statements
        )
        code = "\n".join(pieces).replace("\n" * 5, "\n" * 3).strip()
        return Slice(list(self._imports), code, main.renamed.get(workload, workload), self._files, self._from_distbench)

    def _load_module(self, path: Path) -> _Module:
        """Parses a module once, and includes each statement that does more on import than define names."""
        if path not in self._modules:
            statements = [each for statement in parse(path).body for each in self._split_imports(statement, path)]
            module = self._modules[path] = _Module(path, statements)
            for index, statement in enumerate(statements):
                if _has_effect(statement):
                    self._include(module, index)
        return self._modules[path]

    def _split_imports(self, statement: ast.stmt, path: Path) -> list[ast.stmt]:
        """Splits an import into one statement per name, expanding `*` for a local module. Others are unchanged."""
        match statement:
            case ast.ImportFrom(module, [ast.alias("*")], level) if local := self._locate(module or "", level, path):
                offered = {name for each in self._load_module(local).statements for name in defined_names(each)}
                names = [ast.alias(name) for name in sorted(offered) if not name.startswith("_")]
                statement = ast.ImportFrom(module, names, level)
        return split_imports(statement)

    def _locate(self, dotted: str, level: int, path: Path) -> Path | None:
        return locate_module(dotted, level, path, self._roots)

    def _local_import(self, module: _Module, statement: ast.stmt) -> tuple[_Module, str | None] | None:
        """For an import of local code, the module and the imported name, which is None for a whole module.

        For any other statement, the result is None.
        """
        if isinstance(statement, ast.Import):
            whole = self._locate(statement.names[0].name, 0, module.path)
            return (self._load_module(whole), None) if whole else None
        if isinstance(statement, ast.ImportFrom):
            name, dotted = statement.names[0].name, statement.module or ""
            if whole := self._locate(f"{dotted}.{name}".lstrip("."), statement.level, module.path):
                return self._load_module(whole), None
            home = self._locate(dotted, statement.level, module.path)
            return (self._load_module(home), name) if home else None
        return None

    def _include_name(self, module: _Module, name: str) -> None:
        """Includes every statement of the module that defines `name`."""
        for index, statement in enumerate(module.statements):
            if name in defined_names(statement):
                self._include(module, index)

    def _include(self, module: _Module, index: int) -> None:
        """Includes a statement in the slice, with everything that it refers to."""
        if index in module.needed:
            return
        module.needed.add(index)
        statement = module.statements[index]
        if source := self._local_import(module, statement):
            if source[1]:
                self._include_name(source[0], source[1])
            return
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                self._include_name(module, node.id)
        for other in module.statements:
            if _is_used(other, statement) and (source := self._local_import(module, other)) and source[1] is None:
                for name in _attributes(statement, _imported_as(other)):
                    self._include_name(source[0], name)

    def _assign_names(self, module: _Module) -> None:
        """Gives each of the module's included definitions a name that is unique in the slice."""
        kept = (module.statements[index] for index in sorted(module.needed))
        own = (
            name for each in kept if not isinstance(each, ast.Import | ast.ImportFrom) for name in defined_names(each)
        )
        for name in dict.fromkeys(own):
            numbered = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
            module.renamed[name] = next(each for each in numbered if each not in self._taken_names)
            self._taken_names.add(module.renamed[name])

    def _name_in_slice(self, module: _Module, name: str) -> str:
        """What a module's name is called in the slice. An imported name is followed to its definition."""
        for statement in module.statements if name not in module.renamed else ():
            if name in defined_names(statement) and (source := self._local_import(module, statement)) and source[1]:
                return self._name_in_slice(source[0], source[1])
        return module.renamed.get(name, name)

    def _emit(self, module: _Module) -> Iterator[ast.stmt]:
        """The included statements of a module and of those it imports, renamed, in the order that Python runs them."""
        if module.path in self._emitted:
            return
        self._emitted.add(module.path)
        kept = [module.statements[index] for index in sorted(module.needed)]
        names = {name: self._name_in_slice(module, name) for each in kept for name in defined_names(each)}
        if kept:
            self._files.append(module.path)
        for statement in kept:
            if source := self._local_import(module, statement):
                yield from self._emit(source[0])
                if source[1] is None:
                    used = sorted({name for each in kept for name in _attributes(each, _imported_as(statement))})
                    yield self._namespace(
                        _imported_as(statement), {name: self._name_in_slice(source[0], name) for name in used}
                    )
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                yield from self._external_import(statement)
            else:
                if isinstance(statement, DEFINITIONS):
                    statement.name = names[statement.name]
                _rename(statement, names)
                yield statement

    def _namespace(self, dotted: str, members: Mapping[str, str]) -> ast.stmt:
        """An assignment of a SimpleNamespace, which replaces a local module that was imported whole.

        It also holds the members of every earlier assignment to that name, such as another module of one package.
        """
        self._imports["from types import SimpleNamespace"] = None
        namespace = self._namespaces
        for part in dotted.split("."):
            namespace = namespace.setdefault(part, {})
        namespace |= {name: ast.Name(flat) for name, flat in members.items() if name not in namespace}
        first = dotted.partition(".")[0]
        return ast.parse(f"{first} = {_namespace_code(self._namespaces[first])}").body[0]

    def _external_import(self, statement: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        """Records an import of code that is not local.

        An import from distbench is replaced by assignments that refer to the script's own definitions.
        """
        alias = statement.names[0]
        home = statement.module or "" if isinstance(statement, ast.ImportFrom) else alias.name
        if home.partition(".")[0] != _DISTBENCH:
            self._imports[ast.unparse(statement)] = None
        elif isinstance(statement, ast.Import) or alias.name == "datasets":
            self._from_distbench |= {"Skip", "fashion_mnist"}
            whole = "Workload=Workload, Skip=Skip, fashion_mnist=fashion_mnist"
            self._imports["from types import SimpleNamespace"] = None
            yield from ast.parse(
                f"{defined_names(statement)[0]} = SimpleNamespace({whole}, datasets=SimpleNamespace({whole}))"
            ).body
        else:
            self._from_distbench.add(alias.name)
            yield from ast.parse(f"{alias.asname} = {alias.name}" if alias.asname else "").body


def _namespace_code(members: dict[str, Any] | ast.Name) -> str:
    if isinstance(members, ast.Name):
        return members.id
    return f"SimpleNamespace({', '.join(f'{name}={_namespace_code(value)}' for name, value in members.items())})"


def _rename(node: ast.AST, names: Mapping[str, str]) -> None:
    """Applies `names` throughout a syntax tree, in place.

    A function's parameters and a class's attributes keep their names, since other code refers to them by name.
    """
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
    """Whether a top-level statement must be kept even if no name refers to it."""
    match statement:
        case ast.Expr(ast.Constant()) | ast.If(ast.Compare(ast.Name("__name__"))):
            return False
        case ast.ImportFrom("__future__") | ast.ImportFrom(names=[ast.alias("*")]):
            return True
    return not defined_names(statement)


def _imported_as(statement: ast.stmt) -> str:
    """The name by which the code refers to what this import statement imports."""
    assert isinstance(statement, ast.Import | ast.ImportFrom)
    return statement.names[0].asname or statement.names[0].name


def _is_used(statement: ast.stmt, within: ast.stmt) -> bool:
    """Whether `statement` is an import, and `within` accesses an attribute of what it imports."""
    return isinstance(statement, ast.Import | ast.ImportFrom) and any(_attributes(within, _imported_as(statement)))


def _attributes(statement: ast.stmt, owner: str) -> Iterator[str]:
    """The attributes that a statement accesses on `owner`, which may be a dotted name."""
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute))
    return (node.attr for node in nodes if ast.unparse(node.value) == owner)
