"""Selects the code that can affect one workload, from its file and the local modules that the file imports.

Other workloads are left out, with the helpers that only they use. In doubt a statement is kept: one too many costs a
measurement, but one too few would pass a stale result off as current.
"""

import ast
import copy
import functools
from collections.abc import Iterator
from pathlib import Path

from distbench.project.layout import source_folders
from distbench.project.sources import import_root, locate_module, parse, parse_imported
from distbench.project.statements import (
    IMPORTS,
    attributes_and_strings,
    defined_names,
    imports_in,
    looks_names_up,
    never_runs,
    only_defines,
    split_imports,
    used_names,
)
from distbench.system.digests import file_digest

# These attributes say which cases a workload has, or describe it. They change no measurement unless code reads them.
_DESCRIPTIVE_ATTRIBUTES = frozenset(["strategies", "tier", "features", "description"])

_WORKLOAD, _UNKNOWN = "Workload", "unknown"
_MODULES_KEPT = 256


class _Module:
    def __init__(self, tree: ast.Module) -> None:
        self.statements = [each for whole in tree.body if not never_runs(whole) for each in split_imports(whole)]
        self.used = {name for statement in tree.body for name in used_names(statement)}
        self.definitions: dict[str, list[ast.stmt]] = {}
        """The statements that bind each name. Those under "*" import every name of another module."""
        for statement in self.statements:
            for name in defined_names(statement):
                self.definitions.setdefault(name, []).append(statement)


@functools.lru_cache(_MODULES_KEPT)
def _read_module(path: Path, content_digest: str, *, is_main: bool) -> _Module:
    return _Module(parse(path) if is_main else parse_imported(path))


def workload_code(file: Path, workload: str, *, whole_project: bool = True) -> dict[Path, list[ast.stmt]]:
    """The statements that count, by module and in their order. Callers must not change them.

    `whole_project` is as for `local_modules`.
    """
    return _Selector(file, whole_project=whole_project).select(workload)


class _Selector:
    def __init__(self, file: Path, *, whole_project: bool) -> None:
        self._file = file
        self._project = source_folders(file.parent) if whole_project else []
        self._roots = [file.parent, import_root(file)]
        self._imported: list[Path] = []
        self._kept: set[ast.stmt] = set()
        self._waiting: list[tuple[Path, ast.stmt]] = []
        self._modules: dict[Path, _Module] = {}
        self._locate = functools.cache(functools.partial(locate_module, roots=self._roots, project=self._project))

    def select(self, workload: str) -> dict[Path, list[ast.stmt]]:
        self._import(self._file)
        self._waiting += self._definitions(self._file, workload)
        self._keep_waiting()
        if workload not in self._module(self._file).definitions or any(map(looks_names_up, self._kept)):
            for path in self._imported:  # the list may grow on the way
                self._use_everything(path)
                self._keep_waiting()
        mentioned = {name for statement in self._kept for name in attributes_and_strings(statement)}
        return {
            path: [self._undescribed(path, each, mentioned) for each in statements]
            for path in self._imported
            if (statements := [each for each in self._module(path).statements if each in self._kept])
        }

    def _module(self, path: Path) -> _Module:
        if path not in self._modules:
            self._modules[path] = _read_module(path, file_digest(path), is_main=path == self._file)
        return self._modules[path]

    def _import(self, path: Path) -> None:
        """Importing a module runs all of it, and all that it imports, whoever uses the names."""
        if path in self._imported:
            return
        self._imported.append(path)
        for statement in self._module(path).statements:
            if self._has_effect(path, statement):
                self._waiting.append((path, statement))
            for other, _ in self._sources(path, statement):
                self._import(other)

    def _has_effect(self, path: Path, statement: ast.stmt) -> bool:
        """An import or a subclass that nothing in its module names may be there to patch or register something."""
        is_named = not self._module(path).used.isdisjoint(defined_names(statement))
        if isinstance(statement, IMPORTS):
            return not is_named
        if isinstance(statement, ast.ClassDef) and not is_named and self._ancestry(path, statement) == {_UNKNOWN}:
            return True
        return not only_defines(statement)

    def _keep_waiting(self) -> None:
        while self._waiting:
            path, statement = self._waiting.pop()
            if statement in self._kept:
                continue
            self._kept.add(statement)
            for name in used_names(statement):
                self._waiting += self._definitions(path, name)
            imports = (each for node in imports_in(statement) for each in split_imports(node))
            for other, name in (source for each in imports for source in self._sources(path, each)):
                self._import(other)
                if not name or (name == "*" and not isinstance(statement, IMPORTS)):
                    self._use_everything(other)
                else:
                    self._waiting += self._definitions(other, name)

    def _use_everything(self, path: Path) -> None:
        self._waiting += [(path, each) for each in self._module(path).statements]

    def _definitions(self, path: Path, name: str, seen: tuple[Path, ...] = ()) -> list[tuple[Path, ast.stmt]]:
        """The statements that bind a name in a module, or in those from which it imports everything."""
        definitions = self._module(path).definitions
        found = [(path, each) for each in definitions.get(name, [])]
        for star in definitions.get("*", []):
            for other, imported in self._sources(path, star):
                if imported == "*" and other not in seen:
                    found += self._definitions(other, name, (*seen, path))
        return found

    def _sources(self, path: Path, statement: ast.stmt) -> Iterator[tuple[Path, str]]:
        """The local modules that an import of one name runs, each with the name taken from it, or "" for all of it."""
        if isinstance(statement, ast.Import):
            level, parts, name = 0, statement.names[0].name.split("."), ""
        elif isinstance(statement, ast.ImportFrom):
            level, name = statement.level, statement.names[0].name
            parts = statement.module.split(".") if statement.module else []
            if submodule := self._locate(".".join([*parts, name]), level, path):
                yield submodule, ""
        else:
            return
        for length in range(min(len(parts), 1), len(parts) + 1):
            if found := self._locate(".".join(parts[:length]), level, path):
                # `from package.module import name` runs the package too, but takes nothing from it.
                yield found, name if not name or length == len(parts) else "__name__"

    def _ancestry(self, path: Path, statement: ast.stmt, seen: tuple[ast.stmt, ...] = ()) -> set[str]:
        """Whether a class descends from `Workload`, and whether from anything whose code is not at hand."""
        if statement in seen:
            return set()
        found: set[str] = set()
        if isinstance(statement, ast.ClassDef):
            parents = []
            for base in map(ast.unparse, statement.bases):
                own = self._definitions(path, base)
                parents += own
                if not own:
                    found.add(_WORKLOAD if base == "distbench.Workload" else _UNKNOWN)
        elif isinstance(statement, ast.ImportFrom) and (statement.module or "").partition(".")[0] == "distbench":
            return {_WORKLOAD if statement.names[0].name == _WORKLOAD else _UNKNOWN}
        elif not (parents := [each for other in self._sources(path, statement) for each in self._definitions(*other)]):
            return {_UNKNOWN}
        return found.union(*(self._ancestry(*parent, (*seen, statement)) for parent in parents))

    def _undescribed(self, path: Path, statement: ast.stmt, mentioned: set[str]) -> ast.stmt:
        """Takes the descriptive attributes out of a workload's class, unless an unknown base class could read them."""
        if not isinstance(statement, ast.ClassDef) or self._ancestry(path, statement) != {_WORKLOAD}:
            return statement
        unread = _DESCRIPTIVE_ATTRIBUTES - mentioned - used_names(statement)

        def counts(member: ast.stmt) -> bool:
            is_attribute = isinstance(member, ast.Assign | ast.AnnAssign) and only_defines(member)
            return not (isinstance(member, ast.Pass) or (is_attribute and unread.issuperset(defined_names(member))))

        bare = copy.copy(statement)
        bare.body = list(filter(counts, statement.body))
        return bare
