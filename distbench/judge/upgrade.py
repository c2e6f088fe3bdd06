"""Judges a move from one stack to another: each case's change, and go or no-go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from distbench.judge import thresholds as t
from distbench.judge.findings import Finding, Judgement, Verdict
from distbench.judge.references import reference_change
from distbench.judge.speed import Speed, SpeedChange, compare_speed
from distbench.judge.verdict import judge
from distbench.records.schema import Record


class Change(StrEnum):
    REGRESSED = "regressed"
    CHANGED = "changed"
    FIXED = "fixed"
    SAME = "same"


class Decision(StrEnum):
    GO = "go"
    NO_GO = "no-go"
    UNDECIDED = "undecided"

    @property
    def exit_status(self) -> int:
        return list(Decision).index(self)


@dataclass(frozen=True)
class Comparison:
    case: str
    old: Judgement
    new: Judgement
    change: Change
    reference_change: str | None
    speed: Speed | None
    faster_than: str | None
    """For a case that is faster but wrong: the old stack's name, or "one device"."""
    own: bool
    """The user's own case, as against a built-in one."""

    @property
    def blocks(self) -> bool:
        return self.change in (Change.REGRESSED, Change.CHANGED) or bool(self.speed and self.speed.over_budget)

    @property
    def doubt(self) -> str | None:
        """Why this case leaves the move without evidence."""
        if self.new.has(Verdict.INCONCLUSIVE):
            return f"{self.case} is inconclusive on the new stack"
        if self.new.verdict is Verdict.SKIPPED and self.old.verdict is not Verdict.SKIPPED:
            return f"{self.case} is newly skipped"
        if self.own and not (self.old.trained or self.new.trained):
            return f"{self.case} trains on neither stack"
        return None


def compare(old: Record, new: Record, *, speed: Speed | None = None, own: bool = False) -> Comparison:
    before, after = judge(old), judge(new)
    moved = reference_change(old, new)
    if any(_is_new_or_worse(finding, before) for finding in after.faults):
        change = Change.REGRESSED
    elif moved:
        change = Change.CHANGED
    elif (
        after.trained
        and not after.has(Verdict.INCONCLUSIVE)
        and {fault.kind for fault in before.faults} - {fault.kind for fault in after.faults}
    ):
        change = Change.FIXED
    else:
        change = Change.SAME
    return Comparison(new.case, before, after, change, moved, speed, _faster_than(old, new, after, speed), own)


def _is_new_or_worse(finding: Finding, before: Judgement) -> bool:
    earlier = next((other for other in before.faults if other.kind == finding.kind), None)
    return (
        earlier is None
        or not finding.figures <= earlier.figures
        or finding.extent > earlier.extent + t.WORSE_EXTENT
        or (math.isfinite(earlier.size) and finding.size > t.WORSE_FACTOR * earlier.size)
    )


def _faster_than(old: Record, new: Record, after: Judgement, speed: Speed | None) -> str | None:
    if after.has(Verdict.DRIFTED, Verdict.COLLAPSED) and speed and speed.change is SpeedChange.FASTER:
        return old.stack.name
    if after.has(Verdict.COLLAPSED) and new.timing and new.reference_timing:
        against_one = compare_speed([(new.reference_timing, new.timing)])
        return "one device" if against_one.change is SpeedChange.FASTER else None
    return None


@dataclass(frozen=True)
class Upgrade:
    old: str
    new: str
    cases: Sequence[Comparison]
    unmatched: Sequence[str] = ()
    """Patterns that selected no case."""
    notes: Sequence[str] = ()

    @property
    def doubts(self) -> list[str]:
        doubts = [f"no case matches {pattern!r}" for pattern in self.unmatched]
        if not any(case.old.trained or case.new.trained for case in self.cases):
            doubts.append("nothing was measured")
        return doubts + [doubt for case in self.cases if (doubt := case.doubt)]

    @property
    def decision(self) -> Decision:
        if any(case.blocks for case in self.cases):
            return Decision.NO_GO
        return Decision.UNDECIDED if self.doubts else Decision.GO
