"""Merges each machine's folder into the one for its hardware, file by file."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from distbench.errors import DistbenchError, RecordError
from distbench.merging.asv_rows import rows_of, started
from distbench.merging.machine import Merger
from distbench.records.asv_files import LISTING, MACHINE, Json, read_asv, read_to_replace, updating, write_asv
from distbench.records.hardware import HARDWARE, claim, hardware_of, name_apart
from distbench.records.schema import Hardware
from distbench.records.store import RECORDS, Store

# How far below a source a results folder may lie, as in CI's downloaded artifacts.
_MOST_LEVELS = 3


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
            Merger(folder, results / name, merged.counts.setdefault(name, Counter()), merged.notes).run()
        for listing in dict.fromkeys(folder.parent / LISTING for folder in found):
            _merge_listing(listing, results, merged.notes)
    return merged


def _is_machine(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RECORDS, HARDWARE, MACHINE))


def _machine_folders(source: Path, results: Path) -> list[Path]:
    if not source.is_dir():
        raise DistbenchError(f"{source} is not a folder")
    if source.resolve() == results.resolve():
        raise DistbenchError(f"{source} is the folder that is merged into; name only the others")
    level = [source.resolve()]
    found = []
    for _ in range(_MOST_LEVELS + 2):  # with the source itself, and the machines
        found += [each for each in level if _is_machine(each)]
        inner = (child for each in level if each not in found for child in sorted(each.glob("[!.]*/")))
        level = [each for each in inner if each != results.resolve()]
    if not found:
        raise DistbenchError(f"{source} holds no results")
    return found


def _hardware(folder: Path) -> object:
    """Without hardware.jsonl, asv's description or else the folder's name stands in, with the accelerators used."""
    with contextlib.suppress(RecordError):  # merging its files names it
        if known := hardware_of(folder):
            return known
    described: object = folder.name
    with contextlib.suppress(RecordError):
        if facts := read_asv(folder / MACHINE):
            described = [facts.get(key) for key in ("arch", "cpu", "num_cpu")]
    kinds = {record.devices.kind for record in Store(folder.parent, folder.name).all() if record.devices}
    return described, sorted(kind for kind in kinds if "CPU" not in kind)


def _name(results: Path, name: str, hardware: object) -> str:
    there = results / name
    fits = not _is_machine(there) or _hardware(there) == hardware
    return name if fits else name_apart(name, hardware)


def _merge_listing(path: Path, results: Path, notes: list[str]) -> None:
    """asv shows only the listed version of a benchmark, so that of its latest result is listed."""
    try:
        theirs = read_asv(path)
    except RecordError as error:
        notes.append(str(error))
        return
    if not theirs:
        return
    ours = read_to_replace(results / LISTING, notes.append) or {}
    disputed = {
        name for name in ours.keys() & theirs.keys() if ours[name].get("version") != theirs[name].get("version")
    }
    latest = _latest_versions(results) if disputed else {}
    newer = {name: theirs[name] for name in disputed if latest.get(name) == theirs[name].get("version")}
    write_asv(results / LISTING, theirs | ours | newer)


def _latest_versions(results: Path) -> dict[str, object]:
    rows: list[tuple[str, Json]] = []
    for path in results.glob("*/*.json"):
        with contextlib.suppress(RecordError):
            if path.name != MACHINE and (file := read_asv(path)):
                rows += rows_of(file).items()
    return {name: row.get("version") for name, row in sorted(rows, key=lambda each: started(each[1]))}
