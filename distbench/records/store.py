"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

Pairings lie beside them, in RESULTS/MACHINE/pairs/NEW/WORKLOAD.STRATEGY.VERSION.OLD.jsonl, and bisections in
RESULTS/MACHINE/bisections/.

They do not end in .json, because asv takes every such file under its results folder for its own.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from distbench.errors import DistbenchError, NewerFormat, RecordError
from distbench.files import write_atomically
from distbench.records.asv_files import updating
from distbench.records.schema import Bisection, Pairing, Record
from distbench.records.shelf import ENDING, Shelf, set_aside
from distbench.records.text import dumps, load_bisection, load_pairing, loads

RECORDS, PAIRS, BISECTIONS = "records", "pairs", "bisections"

T = TypeVar("T", Record, Pairing, Bisection)


def machines(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob(f"*/{RECORDS}"))


def no_records(results: Path) -> DistbenchError:
    return DistbenchError(f"{results} has no records; get some with `distbench run keras-3.8.0..keras-3.10.0`")


def _name(*parts: str) -> str:
    return ".".join(parts) + ENDING


def _pairing_name(pairing: Pairing) -> str:
    return _name(pairing.workload, pairing.strategy, pairing.version, pairing.old.replace(" ", "-"))


class Store:
    """One machine's records. `problems` names each file that could not be read; none is ever removed."""

    def __init__(self, results: Path, machine: str) -> None:
        self.folder = results / machine / RECORDS
        self.problems: list[str] = []
        self._too_new: str | None = None

    def require_known_formats(self) -> None:
        """Among the files that have been asked for: measuring their cases again would be in vain."""
        if self._too_new:
            raise NewerFormat(self._too_new)

    def get(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        return self._read(self._shelf(RECORDS, stack), _name(workload, strategy, version), _record_on(stack))

    def stacks(self) -> list[str]:
        """The folders' names, with their numbers in order: 3.9 before 3.10."""
        names = (path.name for path in self.folder.glob("*/"))
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))

    def on(self, stack: str) -> Iterator[Record]:
        return self._each(self._shelf(RECORDS, stack), _record_on(stack))

    def all(self) -> list[Record]:
        return [record for stack in self.stacks() for record in self.on(stack)]

    def put(self, record: Record) -> Record:
        """Returns the record as later readers will see it."""
        name, stack = _name(record.workload, record.strategy, record.version), record.stack.name
        return self._write(self._shelf(RECORDS, stack), name, record, _record_on(stack))

    def pairings(self, new: str | None = None) -> Iterator[Pairing]:
        """Those whose new side is that stack, or all."""
        for shelf in [self._shelf(PAIRS, new)] if new else self._shelves(PAIRS):
            yield from self._each(shelf, load_pairing)

    def put_pairing(self, pairing: Pairing) -> Pairing:
        return self._write(self._shelf(PAIRS, pairing.new), _pairing_name(pairing), pairing, load_pairing)

    def add_pairs(self, pairing: Pairing, since: str) -> Pairing:
        """Keeps the pairs that another command has stored meanwhile, unless they are from before `since`."""
        with updating(self.folder.parents[1]):
            stored = self._read(self._shelf(PAIRS, pairing.new), _pairing_name(pairing), load_pairing)
            return self.put_pairing(stored.joined(pairing) if stored and stored.measured_at >= since else pairing)

    def bisections(self) -> Iterator[Bisection]:
        return self._each(self._shelf(BISECTIONS), load_bisection)

    def put_bisection(self, found: Bisection) -> Bisection:
        question = hashlib.sha256(repr([found.good, found.bad, found.kind]).encode()).hexdigest()[:8]
        name = _name(found.workload, found.strategy, found.version, question)
        return self._write(self._shelf(BISECTIONS), name, found, load_bisection)

    def pack(self) -> int:
        """Returns how many files went into archives. One that cannot be read stays loose."""
        count = 0
        for kind in (RECORDS, PAIRS):
            for shelf in self._shelves(kind):
                parse: Callable[[bytes], Any] = _record_on(shelf.folder.name) if kind == RECORDS else load_pairing
                count += shelf.pack({name for name in shelf.names() if self._read(shelf, name, parse)})
        return count

    def _shelves(self, kind: str) -> list[Shelf]:
        """Of RECORDS or PAIRS, one for each stack."""
        return [self._shelf(kind, path.name) for path in sorted(self.folder.with_name(kind).glob("*/"))]

    def _shelf(self, *parts: str) -> Shelf:
        return Shelf(self.folder.parent.joinpath(*parts), self.problems)

    def _each(self, shelf: Shelf, parse: Callable[[bytes], T]) -> Iterator[T]:
        return filter(None, (self._read(shelf, name, parse) for name in shelf.names()))

    def _read(self, shelf: Shelf, name: str, parse: Callable[[bytes], T]) -> T | None:
        try:
            return None if (data := shelf.read(name)) is None else parse(data)
        except RecordError as error:
            self.problems.append(f"{shelf.folder / name} cannot be read: {error}")
            self._too_new = self.problems[-1] if isinstance(error, NewerFormat) else self._too_new
            return None

    def _write(self, shelf: Shelf, name: str, value: T, parse: Callable[[bytes], T]) -> T:
        path = shelf.folder / name
        try:
            if (data := shelf.read(name)) is not None:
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
