"""Merges results folders. Each machine's folder goes into a target folder that has the same hardware."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from distbench.core.errors import DistbenchError, RecordError
from distbench.core.hardware import Hardware
from distbench.store.hardware import HARDWARE, claim, hardware_of, name_for
from distbench.store.locking import results_lock
from distbench.store.merge_files import MachineFolderMerger
from distbench.store.store import RECORDS, Store

# How many levels below a source a results folder may lie. Artifacts that are downloaded in CI are nested in this way.
_MOST_LEVELS = 3


class ForeignFiles(Protocol):
    """The .json files that another tool keeps in a results folder. `distbench.asv.merge` implements it for asv."""

    machine_file: str
    """The name of the file that marks a folder as a machine's."""

    def describe_hardware(self, folder: Path) -> list[object] | None:
        """The other tool's description of the hardware of a machine's folder, or None if it has none."""

    def merge_machine(self, source: Path, target: Path, notes: list[str]) -> None:
        """Merges the files of one machine's folder, and reports any problems in `notes`."""

    def merge_shared(self, source: Path, results: Path, notes: list[str]) -> None:
        """Merges the files that belong to a whole results folder, once every machine has been merged."""


@dataclass
class MergeSummary:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """For each machine, how many files were `added`, `joined`, `superseded` or `known`."""
    notes: list[str] = field(default_factory=list)


def merge(sources: list[Path], results: Path, machine: str | None, foreign: ForeignFiles) -> MergeSummary:
    """Merges every machine folder under `sources` into `results`, and leaves the sources unchanged.

    If `machine` is given, all go under that name instead of their own. Either way, a folder whose hardware differs from
    that of its target goes under a name of its own.
    """
    hardware_by_folder = {
        folder: _identify_hardware(folder, foreign)
        for source in sources
        for folder in _machine_folders(source, results, foreign)
    }
    summary = MergeSummary()
    with results_lock(results):
        for folder, hardware in hardware_by_folder.items():
            name = _target_name(results, machine or folder.name, hardware, foreign)
            if name != (machine or folder.name):
                summary.notes.append(f"{folder} is from other hardware than {machine or folder.name}, so it is {name}")
            if isinstance(hardware, Hardware):
                claim(results / name, hardware)
            MachineFolderMerger(folder, results / name, summary.counts.setdefault(name, Counter()), summary.notes).run()
            foreign.merge_machine(folder, results / name, summary.notes)
        for source in dict.fromkeys(folder.parent for folder in hardware_by_folder):
            foreign.merge_shared(source, results, summary.notes)
    return summary


def _is_machine_folder(folder: Path, foreign: ForeignFiles) -> bool:
    return any((folder / name).exists() for name in (RECORDS, HARDWARE, foreign.machine_file))


def _machine_folders(source: Path, results: Path, foreign: ForeignFiles) -> list[Path]:
    """Searches `source` level by level for machine folders, leaving out hidden folders and `results` itself."""
    if not source.is_dir():
        raise DistbenchError(f"{source} is not a folder")
    if source.resolve() == results.resolve():
        raise DistbenchError(f"{source} is the folder that is merged into; name only the others")
    level = [source.resolve()]
    found = []
    for _ in range(_MOST_LEVELS + 2):  # two more levels: the source itself, and the machine folders
        found += [each for each in level if _is_machine_folder(each, foreign)]
        children = (child for each in level if each not in found for child in sorted(each.glob("[!.]*/")))
        level = [each for each in children if each != results.resolve()]
    if not found:
        raise DistbenchError(f"{source} holds no results")
    return found


def _identify_hardware(folder: Path, foreign: ForeignFiles) -> object:
    """A value that identifies the hardware of a machine's folder.

    It is the content of hardware.jsonl. Without that file, it is asv's description (or else the folder's name) together
    with the kinds of accelerator that the records used.
    """
    with contextlib.suppress(RecordError):  # the error is reported when the folder's files are merged
        if known := hardware_of(folder):
            return known
    described = foreign.describe_hardware(folder) or folder.name
    kinds = {record.devices.kind for record in Store(folder.parent, folder.name).all() if record.devices}
    return described, sorted(kind for kind in kinds if "CPU" not in kind)


def _target_name(results: Path, name: str, hardware: object, foreign: ForeignFiles) -> str:
    """Returns `name` if that folder is new or has the same hardware, and otherwise a name for this hardware alone."""

    def fits(target: Path) -> bool:
        if not _is_machine_folder(target, foreign):
            return True
        owner = _identify_hardware(target, foreign)
        return (
            owner.fits(hardware)
            if isinstance(owner, Hardware) and isinstance(hardware, Hardware)
            else owner == hardware
        )

    return name_for(name, hardware, lambda each: fits(results / each))
