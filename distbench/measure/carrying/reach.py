"""Decides whether the differences between two versions of Keras's source can reach a case."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from distbench.core.executed_code import ExecutedCode, code_key
from distbench.measure.carrying.outline import Outline, are_same_bodies, module_name
from distbench.measure.carrying.usage import Usage
from distbench.stacks.keras_source import KerasSource, SourceFile

_EMPTY = Outline(b"")

# Keras has about 600 modules that are not tests. This leaves room for several versions of each.
_OUTLINES_KEPT = 4096


@functools.lru_cache(_OUTLINES_KEPT)
def _outline(file: SourceFile | None) -> Outline:
    return Outline(file.read()) if file else _EMPTY


@dataclass(frozen=True)
class Change:
    """A difference between two versions of Keras that can reach a case."""

    description: str
    path: str = ""
    function: int | None = None
    """The key of the executed function, if it is one's body that differs."""


class Reach:
    """What a case depends on in one version of Keras, from which it `executed` some code.

    `used` are the names that code outside Keras mentions.
    """

    def __init__(self, source: KerasSource, executed: ExecutedCode, used: frozenset[str]) -> None:
        self.source, self.executed, self._used = source, executed, used

    def is_import_changed_in(self, other: KerasSource) -> bool:
        """Whether importing the other version runs other code, and so might fail or bring in further modules."""
        outlines = (
            (_outline(self.source.files.get(path)), _outline(other.files.get(path)))
            for path in self.source.differences(other)
            if self._is_imported(path)
        )
        return any((old.bindings, old.headers) != (new.bindings, new.headers) for old, new in outlines)

    def moved_to(self, other: KerasSource, executed: ExecutedCode) -> "Reach":
        """What the same case depends on in another version."""
        return Reach(other, executed, self._used)

    def first_change_in(self, other: KerasSource, on_import: ExecutedCode | None = None) -> str | None:
        """Names the first of `changes_in`, or gives None if there is none."""
        return next((each.description for each in self.changes_in(other, on_import)), None)

    def changes_in(self, other: KerasSource, on_import: ExecutedCode | None = None) -> Iterator[Change]:
        """The differences in the other version that can reach the case.

        `on_import` is what importing the other version executes. It is needed if `is_import_changed_in`.
        """
        try:
            for path in self.source.differences(other):
                if self._is_imported(path):
                    old, new = _outline(self.source.files.get(path)), _outline(other.files.get(path))
                    yield from self._changes_in_module(path, old, new)
                    if on_import is not None:
                        yield from self._dropped_modules(old.imported - new.imported, on_import)
                elif not path.endswith(".py") and self._may_be_read(path):
                    yield Change(path, path)
            if newly_executed := (on_import or frozenset()) - self.executed:
                modules = {code_key(path): path for path in other.files if code_key(path) in newly_executed}
                if newly_executed - modules.keys():
                    yield Change("what runs when Keras is imported")
                for path in modules.values():
                    yield from self._changes_in_module(path, _EMPTY, _outline(other.files[path]))
        except (SyntaxError, ValueError) as error:
            yield Change(f"a file that is not valid Python ({error})")

    def _changes_in_module(self, path: str, old: Outline, new: Outline) -> Iterator[Change]:
        for name, texts in old.bodies.items():
            if code_key(path, name) in self.executed and not are_same_bodies(texts, new.bodies.get(name, [])):
                yield Change(f"{name} in {path}", path, code_key(path, name))
        if old.effects != new.effects:
            yield Change(f"the top level of {path}", path)
        for name in _differing(old.bindings, new.bindings):
            is_registered = name in {*old.headers, *new.headers} and self._usage.has_subclass_hooks
            is_needed = any(self._usage.needs(path, each, name) for each in (old, new) if name in each.bindings)
            if is_needed or is_registered:
                yield Change(f"{name} in {path}", path)
        for name in _differing(old.headers, new.headers):
            if self._usage.needs(path, old, name) and self._usage.may_have_instances(path, old, name):
                yield Change(f"the methods of {name} in {path}", path)

    def _dropped_modules(self, dropped: set[str], on_import: ExecutedCode) -> Iterator[Change]:
        """The modules that dropped imports brought in, unless others still do. Their top level may have had effects."""
        gone = self.executed - on_import
        for path in self.source.files if dropped else ():
            if code_key(path) in gone and module_name(path) in dropped:
                yield Change(f"the import of {path}", path)

    def _is_imported(self, path: str) -> bool:
        return path.endswith(".py") and code_key(path) in self.executed

    def _may_be_read(self, path: str) -> bool:
        """Whether a data file is named in the case's code, or belongs to a package that the case imports."""
        file = PurePosixPath(path)
        packages = (str(folder / "__init__.py") for folder in file.parents)
        nearest = next((each for each in packages if each in self.source.files), "")
        return self._is_imported(nearest) or file.stem in self._usage.anywhere

    @functools.cached_property
    def _usage(self) -> Usage:
        """It stays the same for as long as no change reaches the case."""
        outlines = {path: _outline(file) for path, file in self.source.files.items() if self._is_imported(path)}
        return Usage(outlines, self.executed, self._used)


def _differing(old: Mapping[str, list[str]], new: Mapping[str, list[str]]) -> list[str]:
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
