"""Merges asv's own files, while `distbench.store.merge` merges the records beside them."""

import contextlib
from pathlib import Path

from distbench.asv.files import BENCHMARKS_FILE, MACHINE_FILE, Json, read_asv, read_to_replace, write_asv
from distbench.asv.merge_rows import joined, rows_of, started_at
from distbench.core.errors import RecordError
from distbench.store.folder import keep_superseded


class AsvFiles:
    """Implements `distbench.store.merge.ForeignFiles` for asv's machine, result and benchmark files."""

    machine_file = MACHINE_FILE

    def describe_hardware(self, folder: Path) -> list[object] | None:
        with contextlib.suppress(RecordError):  # merging the file reports it
            if facts := read_asv(folder / MACHINE_FILE):
                return [facts.get(key) for key in ("arch", "cpu", "num_cpu")]
        return None

    def merge_machine(self, source: Path, target: Path, notes: list[str]) -> None:
        facts = _machine_facts(source, target, notes)
        for path in sorted(source.glob("*.json")):
            if path.is_file() and path.name != MACHINE_FILE:
                _merge_results(path, target / path.name, facts, notes)

    def merge_shared(self, source: Path, results: Path, notes: list[str]) -> None:
        _merge_listing(source / BENCHMARKS_FILE, results, notes)


def _machine_facts(source: Path, target: Path, notes: list[str]) -> Json:
    """Returns the target's machine description, after copying it from the source if the target has none.

    All merged results get this description, because asv draws a separate line for each description of a machine.
    """
    if facts := read_to_replace(target / MACHINE_FILE, notes.append):
        return facts
    try:
        facts = read_asv(source / MACHINE_FILE)
    except RecordError as error:
        notes.append(str(error))
        keep_superseded(target / MACHINE_FILE, (source / MACHINE_FILE).read_bytes())
    facts = (facts or {}) | {"machine": target.name}
    if any(source.glob("*.json")):
        write_asv(target / MACHINE_FILE, facts)
    return facts


def _merge_results(source: Path, target: Path, facts: Json, notes: list[str]) -> None:
    """Merges one result file into `target`. If the two disagree on a value, both originals are kept as backups."""
    try:
        theirs = read_asv(source) or {}
        ours = read_to_replace(target, notes.append)
    except RecordError as error:
        notes.append(str(error))
        if not (target.is_file() and target.read_bytes() == source.read_bytes()):
            keep_superseded(target, source.read_bytes())
        return
    theirs["params"] |= facts
    if ours:
        theirs, has_conflict = joined(ours, theirs)
        if has_conflict:
            for each in (target, source):
                keep_superseded(target, each.read_bytes())
    write_asv(target, theirs)


def _merge_listing(path: Path, results: Path, notes: list[str]) -> None:
    """Merges a source's benchmarks.json into that of the results folder.

    asv shows only the listed version of a benchmark. So where the two files list different versions, the version with
    the most recent result wins.
    """
    try:
        theirs = read_asv(path)
    except RecordError as error:
        notes.append(str(error))
        return
    if not theirs:
        return
    ours = read_to_replace(results / BENCHMARKS_FILE, notes.append) or {}
    disputed = {
        name for name in ours.keys() & theirs.keys() if ours[name].get("version") != theirs[name].get("version")
    }
    latest = _latest_versions(results) if disputed else {}
    newer = {name: theirs[name] for name in disputed if latest.get(name) == theirs[name].get("version")}
    write_asv(results / BENCHMARKS_FILE, theirs | ours | newer)


def _latest_versions(results: Path) -> dict[str, object]:
    """For each benchmark, the version of its most recently started result on any machine."""
    rows: list[tuple[str, Json]] = []
    for path in results.glob("*/*.json"):
        with contextlib.suppress(RecordError):
            if path.name != MACHINE_FILE and (file := read_asv(path)):
                rows += rows_of(file).items()
    return {name: row.get("version") for name, row in sorted(rows, key=lambda each: started_at(each[1]))}
