"""Records on disk: RESULTS/MACHINE/records/STACK/WORKLOAD.STRATEGY.VERSION.jsonl, one line of JSON each.

Pairings lie beside them, in RESULTS/MACHINE/pairs/NEW/WORKLOAD.STRATEGY.VERSION.OLD.jsonl, and bisections in
RESULTS/MACHINE/bisections/. A result in RESULTS/MACHINE/carried/ is read as a record of the stack that it went to.

The files do not end in .json, because asv treats every such file under its results folder as one of its own.
"""

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from distbench.core.bisections import Bisection
from distbench.core.errors import DistbenchError, NewerFormat, RecordError
from distbench.core.schema import Pairing, Record
from distbench.project.cases import Case
from distbench.store.aliases import Aliases
from distbench.store.carried import CarriedFolder
from distbench.store.folder import RECORD_SUFFIX, RecordFolder, set_aside
from distbench.store.locking import results_lock
from distbench.store.serialization import dumps, load_bisection, load_pairing, loads
from distbench.system.files import write_atomically

RECORDS, PAIRS, BISECTIONS, ALIASES, CARRIED = "records", "pairs", "bisections", "aliases", "carried"

T = TypeVar("T", Record, Pairing, Bisection)


def machines(results: Path) -> list[str]:
    """The names of the machines that have records in a results folder."""
    return sorted(path.parent.name for path in results.glob(f"*/{RECORDS}"))


def no_records(results: Path) -> DistbenchError:
    """The error to raise for a results folder without records."""
    return DistbenchError(f"{results} has no records; get some with `distbench run keras-3.8.0..keras-3.10.0`")


def _join_name(*parts: str) -> str:
    return ".".join(parts) + RECORD_SUFFIX


def _file_name(value: Record | Pairing | Bisection) -> str:
    parts = [value.workload, value.strategy, value.version]
    if isinstance(value, Pairing):
        parts.append(value.old.replace(" ", "-"))
    if isinstance(value, Bisection):
        subject = [value.good, value.bad, str(value.kind), *filter(None, [value.part])]
        parts.append(hashlib.sha256(repr(subject).encode()).hexdigest()[:8])
    return _join_name(*parts)


class Store:
    """Reads and writes one machine's records, pairings and bisections.

    A file that cannot be read is reported in `problems`, and is never deleted.
    """

    def __init__(self, results: Path, machine: str) -> None:
        self.machine = machine
        self.folder = results / machine / RECORDS
        self.problems: list[str] = []
        self._newer_format_problem: str | None = None

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(RecordFolder(self.folder.with_name(ALIASES), self.problems), self.problems)

    @functools.cached_property
    def carried(self) -> CarriedFolder:
        return CarriedFolder(self._folder(CARRIED), self.problems)

    def require_known_formats(self) -> None:
        """Raises NewerFormat if any file that was read so far comes from a newer distbench.

        Such a file is never overwritten, so measuring its case again would be in vain.
        """
        if self._newer_format_problem:
            raise NewerFormat(self._newer_format_problem)

    def get(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        """The record that is stored under this version or one of its aliases, or else a carried one, or None."""
        wanted = workload, strategy, self.aliases.resolve(workload, version)
        return self._own(stack, workload, strategy, version) or next(self._carried_to(stack, wanted.__eq__), None)

    def _own(self, stack: str, workload: str, strategy: str, version: str) -> Record | None:
        names = (_join_name(workload, strategy, each) for each in self.aliases.names_of(workload, version))
        return next(self._read_resolved(self._folder(RECORDS, stack), _record_parser(stack), names), None)

    def record_of(self, case: Case, stack: str) -> Record | None:
        return self.get(stack, case.workload, case.strategy, case.version_on(stack))

    def own_record_of(self, case: Case, stack: str) -> Record | None:
        """The record in the stack's own folder, to which a carried result can point."""
        return self._own(stack, case.workload, case.strategy, case.version_on(stack))

    def _carried_to(self, stack: str, is_wanted: Callable[[tuple[str, str, str]], bool]) -> Iterator[Record]:
        """The carried records of the wanted workloads, strategies and versions, unless their source is gone."""
        seen = set()
        for carried in self.carried.on(stack):
            for result in carried.results:
                key = result.workload, result.strategy, self.aliases.resolve(result.workload, result.version)
                if key not in seen and is_wanted(key) and (source := self._own(result.source, *key)):
                    seen.add(key)
                    yield carried.record(result, source)

    def measured_stacks(self) -> list[str]:
        """The names of the stacks that have a folder of records."""
        return [path.name for path in self.folder.glob("*/")]

    def stacks(self) -> list[str]:
        """Those, and the listed stacks that have only carried results. Numbers are in order: 3.9 comes before 3.10."""
        names = {*self.measured_stacks(), *self.carried.stacks(only_listed=True)}
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))

    def stored_versions(self) -> dict[str, set[str]]:
        """For each workload, the versions in the names of its records' files."""
        versions: dict[str, set[str]] = {}
        for name in (name for files in self._folders(RECORDS) for name in files.names()):
            parts = name.removesuffix(RECORD_SUFFIX).split(".")
            versions.setdefault(parts[0], set()).add(parts[-1])
        return versions

    def on(self, stack: str) -> Iterator[Record]:
        """The records of one stack, with the carried ones last."""
        own = list(self._read_resolved(self._folder(RECORDS, stack), _record_parser(stack)))
        keys = {(each.workload, each.strategy, each.version) for each in own}
        return itertools.chain(own, self._carried_to(stack, lambda key: key not in keys))

    def all(self) -> list[Record]:
        return [record for stack in self.stacks() for record in self.on(stack)]

    def put(self, record: Record) -> Record:
        """Stores a record, and returns it as later readers will see it, with its floats rounded."""
        return self._write(self._folder(RECORDS, record.stack.name), record, _record_parser(record.stack.name))

    def pairings(self, new: str | None = None) -> Iterator[Pairing]:
        """The pairings whose new side is that stack, or all of them."""
        for files in [self._folder(PAIRS, new)] if new else self._folders(PAIRS):
            yield from self._read_resolved(files, load_pairing)

    def put_pairing(self, pairing: Pairing) -> Pairing:
        return self._write(self._folder(PAIRS, pairing.new), pairing, load_pairing)

    def add_pairs(self, pairing: Pairing, since: str) -> Pairing:
        """Stores a pairing together with any pairs that another command has stored for it in the meantime.

        A stored pairing that was measured before the time `since` is replaced instead.
        """
        versions = self.aliases.names_of(pairing.workload, pairing.version)
        with results_lock(self.folder.parents[1]):
            names = (_file_name(replace(pairing, version=each)) for each in versions)
            stored = next(self._read_resolved(self._folder(PAIRS, pairing.new), load_pairing, names), None)
            return self.put_pairing(stored.joined(pairing) if stored and stored.measured_at >= since else pairing)

    def bisections(self) -> Iterator[Bisection]:
        return self._read_resolved(self._folder(BISECTIONS), load_bisection)

    def put_bisection(self, bisection: Bisection) -> Bisection:
        return self._write(self._folder(BISECTIONS), bisection, load_bisection)

    def pack(self) -> int:
        """Packs each stack's records and pairings, and the carried results, and returns how many files it packed.

        Unreadable files stay loose.
        """
        count = self.carried.pack()
        for kind in (RECORDS, PAIRS):
            for files in self._folders(kind):
                parse: Callable[[bytes], Any] = _record_parser(files.folder.name) if kind == RECORDS else load_pairing
                count += files.pack({name for name in files.names() if self._read(files, name, parse)})
        return count

    def _folders(self, kind: str) -> list[RecordFolder]:
        """The folder of each stack under RECORDS or PAIRS."""
        return [self._folder(kind, path.name) for path in sorted(self.folder.with_name(kind).glob("*/"))]

    def _folder(self, *parts: str) -> RecordFolder:
        return RecordFolder(self.folder.parent.joinpath(*parts), self.problems)

    def _read_resolved(
        self, files: RecordFolder, parse: Callable[[bytes], T], names: Iterable[str] | None = None
    ) -> Iterator[T]:
        """Reads the named files, or all of them, and gives each result the version that its alias resolves to.

        If two results then have the same name, the one that was measured later counts.
        """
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
            self._newer_format_problem = (
                self.problems[-1] if isinstance(error, NewerFormat) else self._newer_format_problem
            )
            return None

    def _write(self, files: RecordFolder, value: T, parse: Callable[[bytes], T]) -> T:
        """Writes a result, and returns it as parsed back.

        An unreadable file in its place is renamed first. A file in a newer format is never overwritten.
        """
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


def _record_parser(stack: str) -> Callable[[bytes], Record]:
    """A parser for the files in a stack's folder, which refuses a record of any other stack."""

    def parse(data: bytes) -> Record:
        record = loads(data)
        if record.stack.name != stack:
            raise RecordError(f"it is a record of {record.stack.name}, in another stack's folder")
        return record

    return parse
