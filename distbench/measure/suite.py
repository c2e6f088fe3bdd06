"""Finds the cases in workload files. The files import Keras, so a stack has to read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from distbench.errors import WorkloadError
from distbench.files import builtin_dir
from distbench.measure.worker import Worker
from distbench.patterns import matches
from distbench.records.schema import Record
from distbench.records.store import Store
from distbench.sharing import busy
from distbench.sources import code_version, file_digest, input_digests, record_version, required_packages, suite_files
from distbench.strategies import SINGLE, parse_strategy
from distbench.tiers import Tier
from distbench.train.protocol import Declared, Job


@dataclass(frozen=True)
class Case:
    file: Path
    workload: str
    strategy: str
    version: str
    tier: Tier = Tier.QUICK
    may_write: bool = False
    """Whether two of its trainings at once could meet in a file."""
    code: str = ""
    """The `code_version` of its file when `version` was taken."""
    inputs: tuple[tuple[str, str], ...] = ()
    """The data files that `version` covers, and their digests."""

    def stored(self, store: Store, stack: str) -> Record | None:
        return store.get(stack, self.workload, self.strategy, self.version)

    def require_unchanged(self) -> None:
        """Each training loads the code anew, so an edit in between would pass for a change in the stack."""
        edited = any(file_digest(Path(path)) != digest for path, digest in self.inputs)
        if edited or (self.code and self.code != code_version(self.file)):
            raise WorkloadError(
                f"{self.file.name}, a file that it uses or distbench itself was edited while {self.name} was "
                "measured, so that result is not kept; run again"
            )

    @property
    def name(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def is_probe(self) -> bool:
        return self.file.is_relative_to(builtin_dir() / "probes")

    @property
    def own_file(self) -> str | None:
        if self.file.is_relative_to(builtin_dir()):
            return None
        return str(self.file.relative_to(Path.cwd())) if self.file.is_relative_to(Path.cwd()) else self.file.name


@dataclass(frozen=True)
class Selection:
    """Which of a suite's cases to run."""

    patterns: Sequence[str] = ()
    tier: Tier | None = None
    """Without one, each pattern takes the smallest tier in which it matches anything."""

    def of(self, cases: Sequence[Case]) -> list[Case]:
        chosen = {case for pattern in self.patterns or ["*"] for case in self._matching(pattern, cases)}
        return [case for case in cases if case in chosen]

    def unmatched(self, cases: Sequence[Case]) -> list[str]:
        return [pattern for pattern in self.patterns if not self._matching(pattern, cases)]

    def left_out(self, cases: Sequence[Case]) -> str | None:
        """Says what only the tier keeps from running."""
        chosen = self.of(cases)
        tiers = [case.tier for case in cases if matches(case.name, self.patterns) and case not in chosen]
        counts = [f"{tiers.count(tier)} with --tier {tier}" for tier in Tier if tier in tiers]
        return f"More cases would run: {', and another '.join(counts)}" if counts else None

    def _matching(self, pattern: str, cases: Sequence[Case]) -> list[Case]:
        found = [case for case in cases if matches(case.name, [pattern])]
        highest = self.tier.rank if self.tier else min((case.tier.rank for case in found), default=0)
        return [case for case in found if case.tier.rank <= highest]


def one_case(name: str, cases: Sequence[Case]) -> Case:
    """A workload's name alone stands for its one strategy. A full name may have any strategy."""
    found = [case for case in cases if matches(case.name, [name])]
    if len(found) > 1:
        found = [case for case in found if case.strategy != SINGLE]
    if len(found) == 1:
        return found[0]
    if found:
        raise WorkloadError(f"{name!r} is several cases; name one of {', '.join(case.name for case in found)}")
    workload, _, strategy = name.partition("/")
    if other := next((case for case in cases if case.workload == workload), None):
        parse_strategy(strategy)
        return replace(other, strategy=strategy)
    raise WorkloadError(f"no case matches {name!r}. The cases are {', '.join(case.name for case in cases)}")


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

    def cases(self, worker: Worker) -> list[Case]:
        cases: list[Case] = []
        homes: dict[str, Path] = {}
        required = set(self.requires())
        for file in self.files:
            code = code_version(file)
            declared = _describe(worker, file)
            if self.named and not declared:
                raise WorkloadError(f"{file} defines no subclass of distbench.Workload")
            version, inputs = record_version(file), input_digests(file)
            for workload in declared:
                if (home := homes.setdefault(workload.name, file)) != file:
                    raise WorkloadError(f"two workloads are named {workload.name}, in {home} and {file}")
                if not set(workload.requires) <= required:
                    raise WorkloadError(f"{workload.name}: write `requires` as a literal list of strings")
                may_write = workload.may_write and not file.is_relative_to(builtin_dir())
                case = Case(file, workload.name, SINGLE, version, workload.tier, may_write, code, inputs)
                cases += [replace(case, strategy=each) for each in workload.strategies]
        return cases


def _describe(worker: Worker, file: Path) -> tuple[Declared, ...]:
    with busy():
        reply = worker.run(Job("describe", file))
    if reply.failure:
        stack = worker.installed.stack.name
        hint = ""
        if reply.failure.reason.startswith("ModuleNotFoundError"):
            hint = ". If it is a package, list it in the workload's `requires`"
        raise WorkloadError(f"{file} does not load on {stack}: {reply.failure.reason}{hint}")
    return cast(tuple[Declared, ...], reply.value)
