"""Applies a project's accepted findings: when one is excused, when it blocks again, and when its entry is stale."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from distbench.core.accepted import Accepted
from distbench.core.findings import BlockReason, Difference, Finding, Kind
from distbench.judge import thresholds as t
from distbench.judge.narrowing import forerunners
from distbench.judge.speed import with_budgets
from distbench.judge.upgrade import CaseComparison, is_new_or_worse
from distbench.project.settings import Settings


@dataclass(frozen=True)
class Policy:
    """What a project tolerates in an upgrade: a slowdown within its budget, and the findings that it has accepted."""

    budget: float = t.SLOWDOWN_BUDGET
    accepted: Sequence[Accepted] = ()
    today: date = date.min

    @classmethod
    def of(cls, settings: Settings) -> "Policy":
        budget = t.SLOWDOWN_BUDGET if settings.slowdown_budget is None else settings.slowdown_budget
        return cls(budget, settings.accepted, datetime.now(UTC).date())

    def _entries_in_force(self, case: str, stack: str) -> list[Accepted]:
        return [each for each in self.accepted if each.holds(case, stack, self.today)]

    def budget_for(self, case: str, stack: str) -> float:
        """The fraction by which the case may be slower on this stack.

        The budget comes on top of an accepted slowdown.
        """
        sizes = [
            each.size or math.inf for each in self._entries_in_force(case, stack) if each.finding == Difference.SLOWER
        ]
        return max([1.0, *sizes]) * (1 + self.budget) - 1

    def apply(self, case: CaseComparison) -> CaseComparison:
        """Returns the comparison with the project's budget, and its accepted findings marked excused or outgrown."""
        stack = case.outcomes[1].stack
        speed = case.speed and replace(case.speed, budget=self.budget)
        case = replace(case, speed=speed, activities=with_budgets(case.activities, self.budget))
        excused: dict[BlockReason, str] = {}
        worse: list[BlockReason] = []
        accepted: set[Finding] = set()
        for entry in self._entries_in_force(case.case, stack):
            reason = f"{entry.reason} (until {entry.expires})" if entry.expires else entry.reason
            for finding in filter(entry.names, case.new.faults):
                if _is_worse(finding, entry, case):
                    worse.append(finding.kind)
                elif not (finding.error and entry.error) or entry.names_error(finding.error):
                    excused[finding.kind] = reason
                    accepted.add(finding)
            if entry.finding == Difference.CHANGED and case.reference_change:
                excused[Difference.CHANGED] = reason
            if entry.finding == Difference.SLOWER and (case.over_budget or case.retracing):
                if max((each.low for each in case.over_budget), default=1) > 1 + self.budget_for(case.case, stack):
                    worse.append(Difference.SLOWER)
                else:
                    excused[Difference.SLOWER] = reason
        # Several parts of a workload may fail in the same way, and accepting one of them excuses no other.
        for finding in (each for each in case.new.faults if each not in accepted):
            if is_new_or_worse(finding, case.old):
                excused.pop(finding.kind, None)
        return replace(case, excused=excused, outgrown=frozenset(worse) - excused.keys())

    def stale(self, cases: Sequence[CaseComparison], declared: Sequence[str]) -> Iterator[str]:
        """Yields a message for each accepted entry that has expired, matches no declared case, or no longer occurs.

        An entry is not said to have stopped occurring if some of its cases were not run, or could be hiding its
        finding.
        """
        by_name = {each.case: each for each in cases}
        for entry in self.accepted:
            matching = [by_name.get(name) for name in declared if entry.matches_case(name)]
            if entry.expires and entry.expires < self.today:
                yield f"{entry} expired on {entry.expires}, and no longer counts"
            elif not matching:
                yield f"{entry} matches no case"
            elif all(each and _is_gone(entry, each) for each in matching):
                yield f"{entry} no longer occurs; remove it"


def _is_worse(finding: Finding, entry: Accepted, case: CaseComparison) -> bool:
    """Whether the finding is materially worse than the entry accepts.

    If the entry gives no size, extent or figures, the finding is compared with that of the old stack, if it has one.
    A crash is worse unless it has the error of the entry or of the old stack.
    """
    earlier = forerunners(finding, case.old)
    if finding.kind is Kind.CRASHED:
        as_before = any(each.pattern == finding.pattern for each in earlier)
        return not (as_before or entry.names_error(finding.error))
    if entry.size is None and entry.extent is None and entry.figures is None:
        return any(each.kind == finding.kind for each in case.old.faults) and is_new_or_worse(finding, case.old)
    as_accepted = replace(
        finding,
        size=finding.size if entry.size is None else entry.size,
        extent=finding.extent if entry.extent is None else entry.extent,
        figures=finding.figures if entry.figures is None else frozenset(entry.figures),
    )
    return is_new_or_worse(finding, replace(case.new, findings=(as_accepted,)))


def _is_gone(entry: Accepted, case: CaseComparison) -> bool:
    """Whether the comparison proves that what the entry accepts no longer happens."""
    if entry.finding == Difference.SLOWER:
        speeds = [case.speed, *case.activities.values()]
        return all(each and each.high <= 1 + each.budget for each in speeds) and not case.retracing
    if entry.finding == Difference.CHANGED:
        return case.old.conclusive and case.new.conclusive and not case.reference_change
    return case.new.conclusive and not any(map(entry.names, case.new.faults))
