"""Earlier names of workloads' versions, in RESULTS/MACHINE/aliases/WORKLOAD.ALIAS.jsonl.

The first release named versions in another way. Its records stay on disk as they are, and are read as if they had
today's version. An alias is stored because it can only be worked out until the workload's file is next edited.
"""

from collections.abc import Iterator

from distbench.core.errors import RecordError
from distbench.core.schema import VersionAlias
from distbench.project.first_release import builtin_versions
from distbench.store.folder import RECORD_SUFFIX, RecordFolder
from distbench.store.serialization import dumps, load_alias
from distbench.system.files import write_atomically


class Aliases:
    """The aliases in one machine's folder, and those of the built-in workloads."""

    def __init__(self, files: RecordFolder, problems: list[str]) -> None:
        self._folder = files.folder
        self._versions = {each.workload: dict.fromkeys(each.aliases, each.version) for each in builtin_versions()}
        for name in files.names():
            try:
                self.add(load_alias(files.read(name) or b""))
            except RecordError as error:
                problems.append(f"{files.folder / name} cannot be read: {error}")

    def __iter__(self) -> Iterator[VersionAlias]:
        return (VersionAlias(workload, *pair) for workload, known in self._versions.items() for pair in known.items())

    def resolve(self, workload: str, version: str) -> str:
        return self._versions.get(workload, {}).get(version, version)

    def is_alias(self, workload: str, version: str) -> bool:
        return version in self._versions.get(workload, {})

    def names_of(self, workload: str, version: str) -> list[str]:
        """The version itself, and its aliases."""
        return [version, *(alias for alias, target in self._versions.get(workload, {}).items() if target == version)]

    def add(self, alias: VersionAlias) -> None:
        self._versions.setdefault(alias.workload, {})[alias.alias] = alias.version

    def save(self, alias: VersionAlias) -> None:
        write_atomically(self._folder / f"{alias.workload}.{alias.alias}{RECORD_SUFFIX}", dumps(alias))
