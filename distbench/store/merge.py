"""Merges each machine's folder into the one for its hardware, file by file."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from distbench.core.errors import DistbenchError, RecordError
from distbench.core.schema import Hardware
from distbench.store.hardware import HARDWARE, claim, hardware_of, name_apart
from distbench.store.locking import updating
from distbench.store.merge_files import Merger
from distbench.store.store import RECORDS, Store

# How far below a source a results folder may lie, as in CI's downloaded artifacts.
_MOST_LEVELS = 3


class ForeignFiles(Protocol):
    """The .json files that another tool keeps in a results folder. `distbench.asv.merge` implements it for asv."""

    machine_file: str
    """The name of the file that marks a folder as a machine's."""

    def describe_hardware(self, folder: Path) -> list[object] | None: ...

    def merge_machine(self, source: Path, target: Path, notes: list[str]) -> None: ...

    def merge_shared(self, source: Path, results: Path, notes: list[str]) -> None:
        """Merges the files that belong to a whole results folder, once every machine has been merged."""


@dataclass
class Merged:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """By machine: how many files were `added`, `joined`, `superseded` or `known`."""
    notes: list[str] = field(default_factory=list)


def merge(sources: list[Path], results: Path, machine: str | None, foreign: ForeignFiles) -> Merged:
    """The sources stay as they are. With `machine`, all go under that name, as far as their hardware is the same."""
    found = {
        folder: _hardware(folder, foreign)
        for source in sources
        for folder in _machine_folders(source, results, foreign)
    }
    merged = Merged()
    with updating(results):
        for folder, hardware in found.items():
            name = _name(results, machine or folder.name, hardware, foreign)
            if name != (machine or folder.name):
                merged.notes.append(f"{folder} is from other hardware than {machine or folder.name}, so it is {name}")
            if isinstance(hardware, Hardware):
                claim(results / name, hardware)
            Merger(folder, results / name, merged.counts.setdefault(name, Counter()), merged.notes).run()
            foreign.merge_machine(folder, results / name, merged.notes)
        for source in dict.fromkeys(folder.parent for folder in found):
            foreign.merge_shared(source, results, merged.notes)
    return merged


def _is_machine(folder: Path, foreign: ForeignFiles) -> bool:
    return any((folder / name).exists() for name in (RECORDS, HARDWARE, foreign.machine_file))


def _machine_folders(source: Path, results: Path, foreign: ForeignFiles) -> list[Path]:
    if not source.is_dir():
        raise DistbenchError(f"{source} is not a folder")
    if source.resolve() == results.resolve():
        raise DistbenchError(f"{source} is the folder that is merged into; name only the others")
    level = [source.resolve()]
    found = []
    for _ in range(_MOST_LEVELS + 2):  # with the source itself, and the machines
        found += [each for each in level if _is_machine(each, foreign)]
        inner = (child for each in level if each not in found for child in sorted(each.glob("[!.]*/")))
        level = [each for each in inner if each != results.resolve()]
    if not found:
        raise DistbenchError(f"{source} holds no results")
    return found


def _hardware(folder: Path, foreign: ForeignFiles) -> object:
    """Without hardware.jsonl, asv's description or else the folder's name stands in, with the accelerators used."""
    with contextlib.suppress(RecordError):  # merging its files names it
        if known := hardware_of(folder):
            return known
    described = foreign.describe_hardware(folder) or folder.name
    kinds = {record.devices.kind for record in Store(folder.parent, folder.name).all() if record.devices}
    return described, sorted(kind for kind in kinds if "CPU" not in kind)


def _name(results: Path, name: str, hardware: object, foreign: ForeignFiles) -> str:
    there = results / name
    fits = not _is_machine(there, foreign) or _hardware(there, foreign) == hardware
    return name if fits else name_apart(name, hardware)
