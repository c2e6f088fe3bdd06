"""The workload files that a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.core.stack_names import TENSORFLOW
from distbench.project.imports import imported_modules
from distbench.project.programs import Program
from distbench.project.sources import required_packages, suite_files
from distbench.system.paths import builtin_dir


@dataclass(frozen=True)
class Suite:
    files: tuple[Path, ...]
    named: bool
    """Whether the user named each file, so that each must hold a workload."""
    laws: bool = False
    """Whether each workload also gets a case on one device for each law."""
    programs: tuple[Program, ...] = ()
    """The user's scripts and saved models. Their files are among `files` too."""
    packages: tuple[str, ...] = ()
    """Further packages that the user has asked for, as a workload's `requires` would."""

    @classmethod
    def of(cls, files: Sequence[Path], folder: Path | None = None, programs: Sequence[Program] = ()) -> "Suite":
        """The suite of the named files. If none are named, it has those in `folder`, or else the built-in ones."""
        for file in files:
            if not file.is_file():
                raise WorkloadError(f"the workload file {file} {'is a folder' if file.is_dir() else 'does not exist'}")
        if files or programs:
            named = [*(file.resolve() for file in files), *(each.file for each in programs)]
            return cls(tuple(dict.fromkeys(named)), named=True, programs=tuple(programs))
        return cls(tuple(suite_files(folder or builtin_dir())), named=False)

    @property
    def has_own_files(self) -> bool:
        """Whether any file is the user's own, and not built in."""
        return not all(file.is_relative_to(builtin_dir()) for file in self.files)

    def sources(self) -> list[tuple[Path, Program | None]]:
        """Each file of workloads, and each program with its file."""
        of_programs = [(each.file, each) for each in self.programs]
        return [*((file, None) for file in self.files if file not in dict(of_programs)), *of_programs]

    def requires(self) -> tuple[str, ...]:
        """The extra packages that the workloads need in a stack.

        TensorFlow is among them if a user's workload imports it, as many on JAX do for tf.data.
        """
        imports_tensorflow = any(each.partition(".")[0] == TENSORFLOW for each in self.imports())
        return tuple(
            dict.fromkeys(
                [*required_packages(self.files), *self.packages, *([TENSORFLOW] if imports_tensorflow else [])]
            )
        )

    def imports(self) -> tuple[str, ...]:
        """The modules that the user's own workloads import from installed packages."""
        return imported_modules(file for file in self.files if not file.is_relative_to(builtin_dir()))
