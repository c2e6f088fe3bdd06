"""Judges a move from one stack to another: each case's change, and go or no-go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from distbench.core.findings import Difference, Finding, Ground, Judgement, Verdict
from distbench.core.schema import ONE_DEVICE
from distbench.judge import thresholds as t
from distbench.judge.faster import Rival, faster_but_wrong
from distbench.judge.outcome import Outcome
from distbench.judge.references import Differences
from distbench.judge.speed import Speed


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
    outcomes: tuple[Outcome, Outcome]
    traceback: str = ""
    """Of a failure on the new stack."""
    excused: Mapping[Ground, str] = field(default_factory=dict)
    """The reason for each kind that the project has accepted."""
    outgrown: frozenset[Ground] = frozenset()
    """The kinds that it has accepted, but not as bad as they now are."""

    @property
    def grounds(self) -> list[Ground]:
        """The kinds that block."""
        kinds: list[Ground] = [
            each.kind for each in self.new.faults if is_new_or_worse(each, self.old) or each.kind in self.outgrown
        ]
        if self.reference_change:
            kinds.append(Difference.CHANGED)
        if self.speed and self.speed.over_budget:
            kinds.append(Difference.SLOWER)
        return [kind for kind in kinds if kind not in self.excused]

    @property
    def blocks(self) -> bool:
        return bool(self.grounds)

    @property
    def doubt(self) -> str | None:
        """Why this case leaves the move without evidence."""
        if self.new.inconclusive:
            return f"{self.case} is inconclusive on the new stack"
        if self.new.verdict is Verdict.SKIPPED and self.old.verdict is not Verdict.SKIPPED:
            return f"{self.case} is newly skipped"
        if self.own and not (self.old.trained or self.new.trained):
            return f"{self.case} trains on neither stack"
        if self.speed and not self.speed.pairs and self.speed.ratio > t.PROCESS_NOISE:
            return f"{self.case} looks {self.speed.ratio:.1f}x slower, but was not timed in pairs"
        return None


def compare(old: Outcome, new: Outcome, speed: Speed | None = None, one_device: Speed | None = None) -> Comparison:
    """`one_device` is NEW's step time over its reference's, if it collapsed.

    The site's upgrade page applies the same rules, in site/static/compare.js.
    """
    prints = old.fingerprint, new.fingerprint
    moved = Differences(prints).between(*prints) if old.version == new.version else None
    change = change_between(old.judgement, new.judgement, moved=moved is not None)
    rivals = [(old.stack, old.scores, speed), (ONE_DEVICE, new.reference_scores, one_device)]
    faster = faster_but_wrong(new, [Rival(name, scores, each) for name, scores, each in rivals if each])
    than, own = faster.than if faster and faster.confirmed else None, new.own_file is not None
    return Comparison(new.case, old.judgement, new.judgement, change, moved, speed, than, own, (old, new))


def change_between(before: Judgement, after: Judgement, *, moved: bool) -> Change:
    if any(is_new_or_worse(finding, before) for finding in after.faults):
        return Change.REGRESSED
    if moved:
        return Change.CHANGED
    gone = {fault.kind for fault in before.faults} - {fault.kind for fault in after.faults}
    return Change.FIXED if gone and after.conclusive else Change.SAME


def limits(finding: Finding) -> tuple[float, float]:
    """The size and the extent beyond which a finding of the same kind is materially worse than this one."""
    return t.WORSE_FACTOR * finding.size, finding.extent + t.WORSE_EXTENT


def is_new_or_worse(finding: Finding, before: Judgement) -> bool:
    earlier = next((other for other in before.faults if other.kind == finding.kind), None)
    if earlier is None:
        return True
    size, extent = limits(earlier)
    return finding.size > size or finding.extent > extent or not finding.figures <= earlier.figures


@dataclass(frozen=True)
class Upgrade:
    old: str
    new: str
    cases: Sequence[Comparison]
    unmatched: Sequence[str] = ()
    """Patterns that selected no case."""
    notes: Sequence[str] = ()
    stale: Sequence[str] = ()
    """Accepted findings that have expired or are gone."""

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
