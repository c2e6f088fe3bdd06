"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

Pairings lie beside them, in RESULTS/MACHINE/pairs/NEW/WORKLOAD.STRATEGY.VERSION.OLD.jsonl, and bisections in
RESULTS/MACHINE/bisections/.

They do not end in .json, because asv takes every such file under its results folder for its own.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from distbench.errors import DistbenchError, RecordError
from distbench.files import write_atomically
from distbench.records.schema import Bisection, Pairing, Record
from distbench.records.text import dumps, load_bisection, load_pairing, loads


def machines(results: Path) -> list[str]:
    return sorted(path.parent.name for path in results.glob("*/records"))


def no_records(results: Path) -> DistbenchError:
    return DistbenchError(f"{results} has no records; get some with `distbench run keras-3.8.0..keras-3.10.0`")


def _write(path: Path, text: str, parse: Callable[[bytes], object]) -> str:
    if path.exists():
        try:
            parse(path.read_bytes())
        except RecordError:
            path.replace(path.with_suffix(".unreadable"))
    write_atomically(path, text)
    return text


class Store:
    """One machine's records. `problems` names each file that could not be read; it is left where it is."""

    def __init__(self, results: Path, machine: str) -> None:
        self.folder = results / machine / "records"
        self.problems: list[str] = []

    def _path(self, stack: str, workload: str, strategy: str, version: str) -> Path:
        return self.folder / stack / f"{workload}.{strategy}.{version}.jsonl"

    def get(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        path = self._path(stack, workload, strategy, version)
        return self._read(str(path), stack) if path.exists() else None

    def stacks(self) -> list[str]:
        """The folders' names, with their numbers in order: 3.9 before 3.10."""
        names = (path.name for path in self.folder.glob("*/"))
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))

    def on(self, stack: str) -> Iterator[Record]:
        with os.scandir(self.folder / stack) as entries:  # Path objects would cost as much as the parsing
            paths = sorted(entry.path for entry in entries if entry.name.endswith(".jsonl"))
        return filter(None, (self._read(path, stack) for path in paths))

    def all(self) -> list[Record]:
        return [record for stack in self.stacks() for record in self.on(stack)]

    def put(self, record: Record) -> Record:
        """Returns the record as later readers will see it."""
        path = self._path(record.stack.name, record.workload, record.strategy, record.version)
        return loads(_write(path, dumps(record), loads))

    def pairings(self, new: str | None = None) -> Iterator[Pairing]:
        """Those whose new side is that stack, or all."""
        folder = self.folder.with_name("pairs")
        for path in sorted((folder / new).glob("*.jsonl") if new else folder.glob("*/*.jsonl")):
            try:
                yield load_pairing(path.read_bytes())
            except (OSError, RecordError) as error:
                self.problems.append(f"{path} cannot be read: {error}")

    def put_pairing(self, pairing: Pairing) -> Pairing:
        name = f"{pairing.workload}.{pairing.strategy}.{pairing.version}.{pairing.old.replace(' ', '-')}.jsonl"
        return load_pairing(_write(self.folder.with_name("pairs") / pairing.new / name, dumps(pairing), load_pairing))

    def bisections(self) -> Iterator[Bisection]:
        for path in sorted(self.folder.with_name("bisections").glob("*.jsonl")):
            try:
                yield load_bisection(path.read_bytes())
            except (OSError, RecordError) as error:
                self.problems.append(f"{path} cannot be read: {error}")

    def put_bisection(self, found: Bisection) -> Bisection:
        question = hashlib.sha256(repr([found.good, found.bad, found.kind]).encode()).hexdigest()[:8]
        name = f"{found.workload}.{found.strategy}.{found.version}.{question}.jsonl"
        return load_bisection(_write(self.folder.with_name("bisections") / name, dumps(found), load_bisection))

    def _read(self, path: str, stack: str) -> Record | None:
        try:
            with io.FileIO(path) as file:
                record = loads(file.readall())
            if record.stack.name != stack:
                raise RecordError(f"it is a record of {record.stack.name}, in another stack's folder")
            return record
        except (OSError, RecordError) as error:
            self.problems.append(f"{path} cannot be read: {error}")
            return None
