"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

Pairings lie beside them, in RESULTS/MACHINE/pairs/NEW/WORKLOAD.STRATEGY.VERSION.OLD.jsonl, and bisections in
RESULTS/MACHINE/bisections/.

They do not end in .json, because asv takes every such file under its results folder for its own.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from distbench.core.errors import DistbenchError, NewerFormat, RecordError
from distbench.core.schema import Bisection, Pairing, Record
from distbench.project.cases import Case
from distbench.store.aliases import Aliases
from distbench.store.folder import ENDING, RecordFolder, set_aside
from distbench.store.locking import updating
from distbench.store.serialization import dumps, load_bisection, load_pairing, loads
from distbench.system.files import write_atomically

RECORDS, PAIRS, BISECTIONS, ALIASES = "records", "pairs", "bisections", "aliases"

T = TypeVar("T", Record, Pairing, Bisection)


def machines(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob(f"*/{RECORDS}"))


def no_records(results: Path) -> DistbenchError:
    return DistbenchError(f"{results} has no records; get some with `distbench run keras-3.8.0..keras-3.10.0`")


def _name(*parts: str) -> str:
    return ".".join(parts) + ENDING


def _file_name(value: Record | Pairing | Bisection) -> str:
    parts = [value.workload, value.strategy, value.version]
    if isinstance(value, Pairing):
        parts.append(value.old.replace(" ", "-"))
    if isinstance(value, Bisection):
        parts.append(hashlib.sha256(repr([value.good, value.bad, str(value.kind)]).encode()).hexdigest()[:8])
    return _name(*parts)


class Store:
    """One machine's records. `problems` names each file that could not be read; none is ever removed."""

    def __init__(self, results: Path, machine: str) -> None:
        self.folder = results / machine / RECORDS
        self.problems: list[str] = []
        self._too_new: str | None = None

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(RecordFolder(self.folder.with_name(ALIASES), self.problems), self.problems)

    def require_known_formats(self) -> None:
        """Among the files that have been asked for: measuring their cases again would be in vain."""
        if self._too_new:
            raise NewerFormat(self._too_new)

    def get(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        names = (_name(workload, strategy, each) for each in self.aliases.names_of(workload, version))
        return next(self._current(self._folder(RECORDS, stack), _record_on(stack), names), None)

    def record_of(self, case: Case, stack: str) -> Record | None:
        return self.get(stack, case.workload, case.strategy, case.version)

    def stacks(self) -> list[str]:
        """The names of the stacks' folders, with their numbers in order: 3.9 comes before 3.10."""
        names = (path.name for path in self.folder.glob("*/"))
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))

    def stored_versions(self) -> dict[str, set[str]]:
        """For each workload, the versions in the names of its records' files."""
        versions: dict[str, set[str]] = {}
        for name in (name for files in self._folders(RECORDS) for name in files.names()):
            parts = name.removesuffix(ENDING).split(".")
            versions.setdefault(parts[0], set()).add(parts[-1])
        return versions

    def on(self, stack: str) -> Iterator[Record]:
        return self._current(self._folder(RECORDS, stack), _record_on(stack))

    def all(self) -> list[Record]:
        return [record for stack in self.stacks() for record in self.on(stack)]

    def put(self, record: Record) -> Record:
        """Returns the record as later readers will see it."""
        return self._write(self._folder(RECORDS, record.stack.name), record, _record_on(record.stack.name))

    def pairings(self, new: str | None = None) -> Iterator[Pairing]:
        """The pairings whose new side is that stack, or all of them."""
        for files in [self._folder(PAIRS, new)] if new else self._folders(PAIRS):
            yield from self._current(files, load_pairing)

    def put_pairing(self, pairing: Pairing) -> Pairing:
        return self._write(self._folder(PAIRS, pairing.new), pairing, load_pairing)

    def add_pairs(self, pairing: Pairing, since: str) -> Pairing:
        """Keeps the pairs that another command has stored meanwhile, unless they are from before `since`."""
        versions = self.aliases.names_of(pairing.workload, pairing.version)
        with updating(self.folder.parents[1]):
            names = (_file_name(replace(pairing, version=each)) for each in versions)
            stored = next(self._current(self._folder(PAIRS, pairing.new), load_pairing, names), None)
            return self.put_pairing(stored.joined(pairing) if stored and stored.measured_at >= since else pairing)

    def bisections(self) -> Iterator[Bisection]:
        return self._current(self._folder(BISECTIONS), load_bisection)

    def put_bisection(self, found: Bisection) -> Bisection:
        return self._write(self._folder(BISECTIONS), found, load_bisection)

    def pack(self) -> int:
        """Returns how many files went into archives. One that cannot be read stays loose."""
        count = 0
        for kind in (RECORDS, PAIRS):
            for files in self._folders(kind):
                parse: Callable[[bytes], Any] = _record_on(files.folder.name) if kind == RECORDS else load_pairing
                count += files.pack({name for name in files.names() if self._read(files, name, parse)})
        return count

    def _folders(self, kind: str) -> list[RecordFolder]:
        """Of RECORDS or PAIRS, one for each stack."""
        return [self._folder(kind, path.name) for path in sorted(self.folder.with_name(kind).glob("*/"))]

    def _folder(self, *parts: str) -> RecordFolder:
        return RecordFolder(self.folder.parent.joinpath(*parts), self.problems)

    def _current(
        self, files: RecordFolder, parse: Callable[[bytes], T], names: Iterable[str] | None = None
    ) -> Iterator[T]:
        """Reads these files, or all, and resolves aliases. Of two results that then coincide, the later one counts."""
        found: dict[str, tuple[tuple[str, bool], T]] = {}
        for name in files.names() if names is None else names:
            if stored := self._read(files, name, parse):
                version = self.aliases.resolve(stored.workload, stored.version)
                # Adding a timing keeps the date, so a tie goes to the file that was written under the current version.
                rank = stored.measured_at, version == stored.version
                if version != stored.version:
                    stored = replace(stored, version=version)
                    name = _file_name(stored)
                if name not in found or rank > found[name][0]:
                    found[name] = rank, stored
        return (value for _, value in found.values())

    def _read(self, files: RecordFolder, name: str, parse: Callable[[bytes], T]) -> T | None:
        try:
            return None if (data := files.read(name)) is None else parse(data)
        except RecordError as error:
            self.problems.append(f"{files.folder / name} cannot be read: {error}")
            self._too_new = self.problems[-1] if isinstance(error, NewerFormat) else self._too_new
            return None

    def _write(self, files: RecordFolder, value: T, parse: Callable[[bytes], T]) -> T:
        name = _file_name(value)
        path = files.folder / name
        try:
            if (data := files.read(name)) is not None:
                parse(data)
        except NewerFormat as error:
            raise NewerFormat(f"{path} is left as it is: {error}") from None
        except RecordError:
            if path.exists():
                self.problems.append(f"{path} is replaced, and the unreadable one is kept as {set_aside(path).name}")
        text = dumps(value).encode()
        write_atomically(path, text)
        return parse(text)


def _record_on(stack: str) -> Callable[[bytes], Record]:
    def parse(data: bytes) -> Record:
        record = loads(data)
        if record.stack.name != stack:
            raise RecordError(f"it is a record of {record.stack.name}, in another stack's folder")
        return record

    return parse
