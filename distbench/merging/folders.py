"""Merges each machine's folder into the one for its hardware, file by file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from distbench.errors import DistbenchError, NewerFormat, RecordError
from distbench.files import write_atomically
from distbench.judge.verdict import judge
from distbench.merging.asv_rows import joined
from distbench.records.asv_files import LISTING, MACHINE, Json, read_asv, read_to_replace, updating, write_asv
from distbench.records.hardware import HARDWARE, claim, hardware_of, name_apart
from distbench.records.schema import Hardware, Record
from distbench.records.shelf import ARCHIVE, ENDING, Shelf, keep_superseded, set_aside
from distbench.records.store import BISECTIONS, PAIRS, RECORDS
from distbench.records.text import dumps, load_bisection, load_pairing, loads

_PARSERS: dict[str, Callable[[bytes], object]] = {RECORDS: loads, PAIRS: load_pairing, BISECTIONS: load_bisection}


@dataclass
class Merged:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """By machine: how many files were `added`, `joined`, `superseded` or `known`."""
    notes: list[str] = field(default_factory=list)


def merge(sources: list[Path], results: Path, machine: str | None) -> Merged:
    """The sources stay as they are. With `machine`, all go under that name, as far as their hardware is the same."""
    found = {folder: _hardware(folder) for source in sources for folder in _machine_folders(source, results)}
    merged = Merged()
    with updating(results):
        for folder, hardware in found.items():
            name = _name(results, machine or folder.name, hardware)
            if name != (machine or folder.name):
                merged.notes.append(f"{folder} is from other hardware than {machine or folder.name}, so it is {name}")
            if isinstance(hardware, Hardware):
                claim(results / name, hardware)
            _Merger(folder, results / name, merged.counts.setdefault(name, Counter()), merged.notes).run()
        for listing in dict.fromkeys(folder.parent / LISTING for folder in found):
            _merge_listing(listing, results, merged.notes)
    return merged


def _is_machine(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RECORDS, HARDWARE, MACHINE))


def _machine_folders(source: Path, results: Path) -> list[Path]:
    """A source may also hold several results folders, as CI's downloaded artifacts do."""
    if not source.is_dir():
        raise DistbenchError(f"{source} is not a folder")
    if source.resolve() == results.resolve():
        raise DistbenchError(f"{source} is the folder that is merged into; name only the others")
    level = [source.resolve()]
    found = []
    for _ in range(4):
        found += [each for each in level if _is_machine(each)]
        inner = (child for each in level if each not in found for child in sorted(each.glob("[!.]*/")))
        level = [each for each in inner if each != results.resolve()]
    if not found:
        raise DistbenchError(f"{source} holds no results")
    return found


def _hardware(folder: Path) -> object:
    """Where only asv has run, its description stands in. Without either, a folder is like no other."""
    if known := hardware_of(folder):
        return known
    try:
        facts = read_asv(folder / MACHINE)
    except RecordError:
        facts = None
    return tuple(facts.get(key) for key in ("arch", "cpu", "num_cpu")) if facts else str(folder.resolve())


def _name(results: Path, name: str, hardware: object) -> str:
    there = results / name
    fits = not _is_machine(there) or _hardware(there) == hardware
    return name if fits else name_apart(name, hardware)


def _merge_listing(path: Path, results: Path, notes: list[str]) -> None:
    try:
        theirs = read_asv(path) or {}
    except RecordError as error:
        notes.append(str(error))
        return
    if theirs:
        write_asv(results / LISTING, (read_to_replace(results / LISTING, notes.append) or {}) | theirs)


class _Merger:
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
            self._copy(inside / name, theirs, as_is=isinstance(error, NewerFormat))
            return True
        try:
            if (ours := Shelf(path.parent, self._notes).read(name)) is not None:
                parse(ours)
        except NewerFormat as error:
            self._notes.append(f"{path} is left as it is: {error}")
            keep_superseded(path, theirs)
            return True
        except RecordError as error:
            ours = None
            self._notes.append(
                f"{path} is replaced: {error}" + (f"; see {set_aside(path).name}" if path.exists() else "")
            )
        if ours is None:
            write_atomically(path, theirs)
        self._counts[
            "added" if ours is None else "known" if ours == theirs else self._settle(kind, path, ours, theirs)
        ] += 1
        return True

    def _settle(self, kind: str, path: Path, ours: bytes, theirs: bytes) -> str:
        if kind == PAIRS:
            first, second = sorted(map(load_pairing, (ours, theirs)), key=lambda each: each.measured_at)
            pairs = tuple(dict.fromkeys(first.pairs + second.pairs))
            both = replace(second, pairs=pairs, comparisons=max(first.comparisons, second.comparisons))
            write_atomically(path, dumps(both))
            return "joined"
        rank = _record_rank if kind == RECORDS else _bisection_rank
        other, best = sorted((ours, theirs), key=lambda data: (rank(data), data))
        if kind == RECORDS:
            self._compare(loads(best), loads(other))
        keep_superseded(path, other)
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
        if str(inside) == HARDWARE or (path.is_file() and path.read_bytes() == data):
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
