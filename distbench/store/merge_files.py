"""Merges one machine's folder into another, file by file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from distbench.core.errors import NewerFormat, RecordError
from distbench.core.failures import FailureKind
from distbench.core.schema import Record
from distbench.judge.verdict import judge
from distbench.store.folder import ARCHIVE, ENDING, RecordFolder, keep_superseded, set_aside
from distbench.store.hardware import HARDWARE
from distbench.store.serialization import dumps, load_bisection, load_hardware, load_pairing, loads
from distbench.store.store import BISECTIONS, PAIRS, RECORDS
from distbench.system.files import write_atomically

_PARSERS: dict[str, Callable[[bytes], object]] = {RECORDS: loads, PAIRS: load_pairing, BISECTIONS: load_bisection}


class Merger:
    def __init__(self, source: Path, target: Path, counts: Counter[str], notes: list[str]) -> None:
        self._source, self._target, self._counts, self._notes = source, target, counts, notes

    def run(self) -> None:
        """Merges everything but the .json files at the top of the folder, which are not distbench's own."""
        for folder in [self._source, *sorted(self._source.rglob("*/"))]:
            inside = folder.relative_to(self._source)
            kind = inside.parts[0] if inside.parts else ""
            problems: list[str] = []
            files = RecordFolder(folder, problems)
            taken = {name for name in files.names() if kind in _PARSERS and self._take(kind, files, name, inside)}
            self._notes += problems
            taken |= {ARCHIVE} if kind in _PARSERS and not problems else set()
            for path in sorted(folder.iterdir()):
                if path.name in taken or not path.is_file() or path.suffix == ".partial":
                    continue
                if kind or path.suffix != ".json":
                    self._copy(inside / path.name, path.read_bytes())

    def _take(self, kind: str, files: RecordFolder, name: str, inside: Path) -> bool:
        path, parse = self._target / inside / name, _PARSERS[kind]
        try:
            theirs = files.read(name) or b""
        except RecordError as error:
            self._notes.append(f"{files.folder / name} cannot be read: {error}")
            return False
        try:
            parse(theirs)
        except RecordError as error:
            self._notes.append(f"{files.folder / name} cannot be read, and is kept as it is: {error}")
            packed = files.packed().get(name, theirs)
            self._copy(inside / name, theirs, as_is=isinstance(error, NewerFormat) and packed == theirs)
            if packed == theirs:
                return True
            theirs = packed  # it lay behind the loose one, and only what can be read is packed
        self._put(kind, path, theirs)
        return True

    def _put(self, kind: str, path: Path, theirs: bytes) -> None:
        try:
            if (ours := RecordFolder(path.parent, self._notes).read(path.name)) is not None:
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
        return path.suffix == ENDING and path.name in RecordFolder(path.parent, []).names()


def _record_rank(data: bytes) -> tuple[object, ...]:
    """One that ran, then the later, then the one that has been timed."""
    record = loads(data)
    ran = not (record.failure and record.failure.kind == FailureKind.SKIPPED)
    return ran, record.measured_at, bool(record.timing), bool(record.reference_timing)


def _bisection_rank(data: bytes) -> tuple[object, ...]:
    found = load_bisection(data)
    return bool(found.first_bad), found.measured_at
