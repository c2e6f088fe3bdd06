"""The workload files that a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.project.sources import required_packages, suite_files
from distbench.system.paths import builtin_dir


@dataclass(frozen=True)
class Suite:
    files: tuple[Path, ...]
    named: bool
    """Whether the user named each file, so that each must hold a workload."""

    @classmethod
    def of(cls, files: Sequence[Path], folder: Path | None = None) -> "Suite":
        """The named files; without any, those in `folder`, or else the built-in ones."""
        for file in files:
            if not file.is_file():
                raise WorkloadError(f"the workload file {file} {'is a folder' if file.is_dir() else 'does not exist'}")
        if files:
            return cls(tuple(dict.fromkeys(file.resolve() for file in files)), named=True)
        return cls(tuple(suite_files(folder or builtin_dir())), named=False)

    @property
    def has_own_files(self) -> bool:
        return not all(file.is_relative_to(builtin_dir()) for file in self.files)

    def requires(self) -> tuple[str, ...]:
        return required_packages(self.files)
