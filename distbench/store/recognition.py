"""Tells which stored records describe a workload file as it is now, including those of the first release."""

from collections.abc import Sequence
from pathlib import Path

from distbench.backends import DEFAULT_BACKEND, backend_of
from distbench.core.schema import Record, VersionAlias
from distbench.project.first_release import first_release_versions
from distbench.project.programs import Program
from distbench.project.sources import parse
from distbench.project.statements import defined_names, looks_names_up, never_runs
from distbench.project.versions import workload_version
from distbench.store.store import Store


def recognise_earlier_versions(store: Store, files: Sequence[Path]) -> list[VersionAlias]:
    """Makes this Store object read such records under today's versions. It returns the new aliases, unsaved."""
    method = DEFAULT_BACKEND.method_version  # the first release had no other backend
    stored = store.stored_versions()
    found = []
    for file in files:
        versions = {each: workload_version(file, each, method) for each in possible_workloads(file, set(stored))}
        unknown = {
            workload: others
            for workload, version in versions.items()
            if (others := {each for each in stored[workload] - {version} if not store.aliases.is_alias(workload, each)})
        }
        for workload, earlier in first_release_versions(file, unknown, method).items():
            earlier.add(workload_version(file, workload, method, whole_project=False))
            found += [VersionAlias(workload, each, versions[workload]) for each in sorted(unknown[workload] & earlier)]
    for alias in found:
        store.aliases.add(alias)
    return found


class CurrentRecords:
    """Picks the records that were measured with a workload of some files as it is now."""

    def __init__(self, files: Sequence[Path], programs: Sequence[Program] = ()) -> None:
        self._files, self._programs = files, programs
        self._measured: set[Path] = set()
        self._files_of: dict[tuple[str, str, str], list[Path]] = {}

    @property
    def unmeasured(self) -> list[Path]:
        """The files for which no record has been picked so far."""
        return [each for each in self._files if each not in self._measured]

    def among(self, records: Sequence[Record]) -> list[Record]:
        return [each for each in records if self._describes_a_file(each)]

    def _describes_a_file(self, record: Record) -> bool:
        key = workload, version, method = record.workload, record.version, backend_of(record.stack.name).method_version
        if key not in self._files_of:
            defining = (file for file in self._files if possible_workloads(file, {workload}))
            self._files_of[key] = [file for file in defining if workload_version(file, workload, method) == version]
            self._files_of[key] += [each.file for each in self._programs if each.version(workload, method) == version]
            self._measured.update(self._files_of[key])
        return bool(self._files_of[key])


def possible_workloads(file: Path, names: set[str]) -> list[str]:
    """Those of the names that the file defines. One that runs other code may make a class of any name."""
    statements = parse(file).body
    if any(looks_names_up(each) or not (defined_names(each) or never_runs(each)) for each in statements):
        return sorted(names)
    return sorted(names.intersection(name for each in statements for name in defined_names(each)))
