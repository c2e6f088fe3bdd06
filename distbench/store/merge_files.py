"""Merges one machine's folder into another, file by file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from distbench.core.errors import NewerFormat, RecordError
from distbench.core.failures import FailureKind
from distbench.core.schema import Record
from distbench.judge.verdict import judge
from distbench.store.folder import ARCHIVE, RECORD_SUFFIX, RecordFolder, keep_superseded, set_aside
from distbench.store.hardware import HARDWARE
from distbench.store.serialization import dumps, load_bisection, load_carried, load_hardware, load_pairing, loads
from distbench.store.store import BISECTIONS, CARRIED, PAIRS, RECORDS
from distbench.system.files import write_atomically

_PARSERS: dict[str, Callable[[bytes], object]] = {
    RECORDS: loads,
    PAIRS: load_pairing,
    BISECTIONS: load_bisection,
    CARRIED: load_carried,
}


class MachineFolderMerger:
    """Merges `source` into `target`, counting what became of each result in `counts`. Problems go in `notes`."""

    def __init__(self, source: Path, target: Path, counts: Counter[str], notes: list[str]) -> None:
        self._source, self._target, self._counts, self._notes = source, target, counts, notes

    def run(self) -> None:
        """Merges everything but the .json files at the top of the folder, which are not distbench's own."""
        for folder in [self._source, *sorted(self._source.rglob("*/"))]:
            relative = folder.relative_to(self._source)
            kind = relative.parts[0] if relative.parts else ""
            problems: list[str] = []
            files = RecordFolder(folder, problems)
            handled = {
                name for name in files.names() if kind in _PARSERS and self._merge_file(kind, files, name, relative)
            }
            self._notes += problems
            handled |= {ARCHIVE} if kind in _PARSERS and not problems else set()
            for path in sorted(folder.iterdir()):
                if path.name in handled or not path.is_file() or path.suffix == ".partial":
                    continue
                if kind or path.suffix != ".json":
                    self._copy(relative / path.name, path.read_bytes())

    def _merge_file(self, kind: str, files: RecordFolder, name: str, relative: Path) -> bool:
        """Merges one record, pairing or bisection. Returns False if not even the file's bytes could be read."""
        path, parse = self._target / relative / name, _PARSERS[kind]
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
            self._copy(relative / name, theirs, keep_name=isinstance(error, NewerFormat) and packed == theirs)
            if packed == theirs:
                return True
            theirs = packed  # the damaged loose file hid this one, which is readable or would not have been packed
        self._store(kind, path, theirs)
        return True

    def _store(self, kind: str, path: Path, theirs: bytes) -> None:
        """Writes a readable result to `path`, resolving any conflict with the file that is already there."""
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
            self._counts["known" if ours == theirs else self._resolve_conflict(kind, path, ours, theirs)] += 1

    def _resolve_conflict(self, kind: str, path: Path, ours: bytes, theirs: bytes) -> str:
        """Merges two different files of the same name, and returns the word under which that is counted.

        Pairings are joined. Of two records or bisections the higher-ranked one wins, and the other is kept as a backup.
        A winning record that has no timing and did not fail takes over the other's timing.
        """
        if kind == CARRIED:  # such a file is named after its content, so these differ only in layout
            return "known"
        if kind == PAIRS:
            first, second = sorted(map(load_pairing, (ours, theirs)), key=lambda each: each.measured_at)
            write_atomically(path, dumps(first.joined(second)))
            return "joined"
        rank = _record_rank if kind == RECORDS else _bisection_rank
        other, best = sorted((ours, theirs), key=lambda data: (rank(data), data))
        keep_superseded(path, other)
        if kind == RECORDS:
            record, superseded = loads(best), loads(other)
            self._note_different_verdicts(record, superseded)
            if superseded.timing and not (record.timing or record.failure):
                best = dumps(
                    replace(record, timing=superseded.timing, reference_timing=superseded.reference_timing)
                ).encode()
        write_atomically(path, best)
        return "superseded"

    def _note_different_verdicts(self, best: Record, other: Record) -> None:
        if (kept := judge(best).verdict) != (lost := judge(other).verdict):
            self._notes.append(
                f"{best.case} on {best.stack.name} was measured twice, as {kept} and as {lost}; {kept} counts"
            )

    def _copy(self, relative: Path, data: bytes, *, keep_name: bool = True) -> None:
        """Copies a file that cannot be merged, so that nothing is lost.

        It becomes a *.superseded backup if its own name is taken or would mislead, or if `keep_name` is False. A
        readable hardware.jsonl is not copied, because the caller has already claimed the target for that hardware.
        """
        path = self._target / relative
        if str(relative) == HARDWARE:
            try:
                load_hardware(data)
                return
            except RecordError as error:
                self._notes.append(f"{self._source / relative} cannot be read, so its folder stays apart: {error}")
                keep_name = False
        if path.is_file() and path.read_bytes() == data:
            return
        if keep_name and not path.exists() and path.name != ARCHIVE and not self._is_packed(path):
            write_atomically(path, data)
        else:
            keep_superseded(path, data)

    def _is_packed(self, path: Path) -> bool:
        return path.suffix == RECORD_SUFFIX and path.name in RecordFolder(path.parent, []).names()


def _record_rank(data: bytes) -> tuple[object, ...]:
    """The sort key for two records of a case: prefer one that was not skipped, then the later, then a timed one."""
    record = loads(data)
    ran = not (record.failure and record.failure.kind == FailureKind.SKIPPED)
    return ran, record.measured_at, bool(record.timing), bool(record.reference_timing)


def _bisection_rank(data: bytes) -> tuple[object, ...]:
    """The sort key for two bisections: prefer one that found a single culprit, then the later."""
    found = load_bisection(data)
    return bool(found.first_bad), found.measured_at
