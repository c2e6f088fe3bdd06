"""Merges one machine's folder into another, file by file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from distbench.errors import NewerFormat, RecordError
from distbench.files import write_atomically
from distbench.judge.verdict import judge
from distbench.merging.asv_rows import joined
from distbench.records.asv_files import MACHINE, Json, read_asv, read_to_replace, write_asv
from distbench.records.hardware import HARDWARE
from distbench.records.schema import Record
from distbench.records.shelf import ARCHIVE, ENDING, Shelf, keep_superseded, set_aside
from distbench.records.store import BISECTIONS, PAIRS, RECORDS
from distbench.records.text import dumps, load_bisection, load_hardware, load_pairing, loads

_PARSERS: dict[str, Callable[[bytes], object]] = {RECORDS: loads, PAIRS: load_pairing, BISECTIONS: load_bisection}


class Merger:
    def __init__(self, source: Path, target: Path, counts: Counter[str], notes: list[str]) -> None:
        self._source, self._target, self._counts, self._notes = source, target, counts, notes

    def run(self) -> None:
        facts = self._machine_facts()
        for folder in [self._source, *sorted(self._source.rglob("*/"))]:
            inside = folder.relative_to(self._source)
            kind = inside.parts[0] if inside.parts else ""
            problems: list[str] = []
            shelf = Shelf(folder, problems)
            taken = {name for name in shelf.names() if kind in _PARSERS and self._take(kind, shelf, name, inside)}
            self._notes += problems
            taken |= {ARCHIVE} if kind in _PARSERS and not problems else set()
            for path in sorted(folder.iterdir()):
                if path.name in taken or not path.is_file() or path.suffix == ".partial":
                    continue
                if kind or path.suffix != ".json":
                    self._copy(inside / path.name, path.read_bytes())
                elif path.name != MACHINE:
                    self._take_asvs(path, facts)

    def _take(self, kind: str, shelf: Shelf, name: str, inside: Path) -> bool:
        path, parse = self._target / inside / name, _PARSERS[kind]
        try:
            theirs = shelf.read(name) or b""
        except RecordError as error:
            self._notes.append(f"{shelf.folder / name} cannot be read: {error}")
            return False
        try:
            parse(theirs)
        except RecordError as error:
            self._notes.append(f"{shelf.folder / name} cannot be read, and is kept as it is: {error}")
            packed = shelf.packed().get(name, theirs)
            self._copy(inside / name, theirs, as_is=isinstance(error, NewerFormat) and packed == theirs)
            if packed == theirs:
                return True
            theirs = packed  # it lay behind the loose one, and only what can be read is packed
        self._put(kind, path, theirs)
        return True

    def _put(self, kind: str, path: Path, theirs: bytes) -> None:
        try:
            if (ours := Shelf(path.parent, self._notes).read(path.name)) is not None:
                _PARSERS[kind](ours)
        except NewerFormat as error:
            self._notes.append(f"{path} is left as it is: {error}")
            keep_superseded(path, theirs)
            return
        except RecordError as error:
            ours = None
            kept = f"; see {set_aside(path).name}" if path.exists() else ""
            self._notes.append(f"{path} is replaced: {error}{kept}")
        if ours is None:
            write_atomically(path, theirs)
            self._counts["added"] += 1
        else:
            self._counts["known" if ours == theirs else self._settle(kind, path, ours, theirs)] += 1

    def _settle(self, kind: str, path: Path, ours: bytes, theirs: bytes) -> str:
        if kind == PAIRS:
            first, second = sorted(map(load_pairing, (ours, theirs)), key=lambda each: each.measured_at)
            write_atomically(path, dumps(first.joined(second)))
            return "joined"
        rank = _record_rank if kind == RECORDS else _bisection_rank
        other, best = sorted((ours, theirs), key=lambda data: (rank(data), data))
        keep_superseded(path, other)
        if kind == RECORDS:
            record, earlier = loads(best), loads(other)
            self._compare(record, earlier)
            if earlier.timing and not (record.timing or record.failure):
                best = dumps(replace(record, timing=earlier.timing, reference_timing=earlier.reference_timing)).encode()
        write_atomically(path, best)
        return "superseded"

    def _compare(self, best: Record, other: Record) -> None:
        if (now := judge(best).verdict) != (before := judge(other).verdict):
            self._notes.append(
                f"{best.case} on {best.stack.name} was measured twice, as {now} and as {before}; {now} counts"
            )

    def _copy(self, inside: Path, data: bytes, *, as_is: bool = True) -> None:
        """What is not understood comes along too, under another name if its own is taken or would mislead."""
        path = self._target / inside
        if str(inside) == HARDWARE:
            try:
                load_hardware(data)
                return
            except RecordError as error:
                self._notes.append(f"{self._source / inside} cannot be read, so its folder stays apart: {error}")
                as_is = False
        if path.is_file() and path.read_bytes() == data:
            return
        if as_is and not path.exists() and path.name != ARCHIVE and not self._is_packed(path):
            write_atomically(path, data)
        else:
            keep_superseded(path, data)

    def _is_packed(self, path: Path) -> bool:
        return path.suffix == ENDING and path.name in Shelf(path.parent, []).names()

    def _machine_facts(self) -> Json:
        """asv draws a line for each description, so that of the target applies to all."""
        if facts := read_to_replace(self._target / MACHINE, self._notes.append):
            return facts
        try:
            facts = read_asv(self._source / MACHINE)
        except RecordError as error:
            self._notes.append(str(error))
            self._copy(Path(MACHINE), (self._source / MACHINE).read_bytes(), as_is=False)
        facts = (facts or {}) | {"machine": self._target.name}
        if any(self._source.glob("*.json")):
            write_asv(self._target / MACHINE, facts)
        return facts

    def _take_asvs(self, source: Path, facts: Json) -> None:
        path = self._target / source.name
        try:
            theirs = read_asv(source) or {}
            ours = read_to_replace(path, self._notes.append)
        except RecordError as error:
            self._notes.append(str(error))
            self._copy(Path(source.name), source.read_bytes(), as_is=False)
            return
        theirs["params"] |= facts
        if ours:
            theirs, clash = joined(ours, theirs)
            for each in (path, source) if clash else ():
                keep_superseded(path, each.read_bytes())
        write_asv(path, theirs)


def _record_rank(data: bytes) -> tuple[object, ...]:
    """One that ran, then the later, then the one that has been timed."""
    record = loads(data)
    ran = not (record.failure and record.failure.kind == "skipped")
    return ran, record.measured_at, bool(record.timing), bool(record.reference_timing)


def _bisection_rank(data: bytes) -> tuple[object, ...]:
    found = load_bisection(data)
    return bool(found.first_bad), found.measured_at
