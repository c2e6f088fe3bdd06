"""A case is one workload under one strategy. This module also selects cases by name and tier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.core.laws import Law
from distbench.core.patterns import matches
from distbench.core.stack_names import backend_name
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.tiers import Tier
from distbench.project.programs import Program
from distbench.project.versions import code_version
from distbench.system.digests import file_digest
from distbench.system.paths import builtin_dir


@dataclass(frozen=True)
class Case:
    file: Path
    workload: str
    strategy: str
    version: str
    """The version of the case's records on the backend on which it was found. See `version_on`."""
    tier: Tier = Tier.QUICK
    may_write: bool = False
    """Whether the workload may write files, so that two of its trainings at once could write to the same one."""
    code: str = ""
    """The `code_version` of the workload's file at the time when `version` was computed."""
    inputs: tuple[tuple[str, str], ...] = ()
    """The data files that `version` covers, and their digests."""
    mistake: str = ""
    """A message about a misspelt name in the workload. Selecting the case raises it, so the file's others still run."""
    versions: tuple[tuple[str, str], ...] = ()
    """The version on each backend."""
    has_parts: bool | None = None
    """Whether the workload has `parts`, or None if the stack has not described it."""
    program: Program | None = None
    """The script or saved model from which the workload is made."""
    not_tested: tuple[str, ...] = ()
    """Sentences on what of that program the case leaves out."""
    builds_many_models: bool = False
    """Whether the user's code builds one model after another, so that memory which each leaves behind matters."""

    def version_on(self, stack: str) -> str:
        """The version of the case's records on a stack. Each backend has its own method, and so its own version."""
        return dict(self.versions).get(backend_name(stack), self.version)

    def require_no_mistake(self) -> None:
        if self.mistake:
            raise WorkloadError(self.mistake)

    def require_unchanged(self) -> None:
        """Raises WorkloadError if the code or the data files have changed since the case's version was computed.

        Each training loads the code anew, so an edit between two trainings would look like a change in the stack.
        """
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
        """Whether the workload is one of the built-in probes."""
        return self.file.is_relative_to(builtin_dir() / "probes")

    @property
    def own_file(self) -> str | None:
        """The user's workload file as reports name it, or None for a built-in workload."""
        if self.file.is_relative_to(builtin_dir()):
            return None
        return str(self.file.relative_to(Path.cwd())) if self.file.is_relative_to(Path.cwd()) else self.file.name


@dataclass(frozen=True)
class Selection:
    """Which of a suite's cases to run."""

    patterns: Sequence[str] = ()
    tier: Tier | None = None
    """The largest tier to run. If it is None, each pattern takes the smallest tier in which it matches a case."""

    def of(self, cases: Sequence[Case]) -> list[Case]:
        """The selected cases, in their original order. It raises WorkloadError if one has a mistake."""
        chosen = {case for pattern in self.patterns or ["*"] for case in self._matching(pattern, cases)}
        # A misspelt `strategies` may be the reason why a pattern matches nothing.
        missed = [pattern.partition("/")[0] for pattern in self.unmatched(cases)]
        for case in cases:
            if case in chosen or case.workload in missed:
                case.require_no_mistake()
        return [case for case in cases if case in chosen]

    def unmatched(self, cases: Sequence[Case]) -> list[str]:
        """The patterns that select no case."""
        return [pattern for pattern in self.patterns if not self._matching(pattern, cases)]

    def left_out(self, cases: Sequence[Case]) -> str | None:
        """A message that counts the matching cases that need a larger tier, or None if there are none."""
        chosen = self.of(cases)
        tiers = [case.tier for case in cases if matches(case.name, self.patterns) and case not in chosen]
        counts = [f"{tiers.count(tier)} with --tier {tier}" for tier in Tier if tier in tiers]
        return f"More cases would run: {', and another '.join(counts)}" if counts else None

    def _matching(self, pattern: str, cases: Sequence[Case]) -> list[Case]:
        found = [case for case in cases if matches(case.name, [pattern])]
        highest = self.tier.rank if self.tier else min((case.tier.rank for case in found), default=0)
        return [case for case in found if case.tier.rank <= highest]


def known_cases(cases: Sequence[Case], unmatched: Sequence[str]) -> str:
    """A message that lists the cases, for a user whose patterns match none."""
    names_a_law = any(f"+{law}" in pattern for law in Law for pattern in unmatched)
    advice = "; a law's case also needs --laws" if names_a_law else ""
    return f"The cases are {', '.join(case.name for case in cases)}{advice}"


def one_case(name: str, cases: Sequence[Case]) -> Case:
    """Finds the one case that `name` stands for, or raises WorkloadError.

    A workload's name is enough if it has only one strategy besides `single`. A full WORKLOAD/STRATEGY name may have any
    valid strategy, even one that the workload does not list.
    """
    found = [case for case in cases if matches(case.name, [name])]
    if len(found) > 1:
        found = [case for case in found if case.strategy != SINGLE]
    if len(found) == 1:
        found[0].require_no_mistake()
        return found[0]
    if found:
        raise WorkloadError(f"{name!r} is several cases; name one of {', '.join(case.name for case in found)}")
    workload, _, strategy = name.partition("/")
    if other := next((case for case in cases if case.workload == workload), None):
        other.require_no_mistake()
        parse_strategy(strategy)
        return replace(other, strategy=strategy)
    raise WorkloadError(f"no case matches {name!r}. The cases are {', '.join(case.name for case in cases)}")
