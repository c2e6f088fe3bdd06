"""A case is one workload under one strategy. This module also selects cases by name and tier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.core.patterns import matches
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.tiers import Tier
from distbench.project.versions import code_version
from distbench.system.digests import file_digest
from distbench.system.paths import builtin_dir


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
