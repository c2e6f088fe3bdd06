"""The one thing that a bisection follows: what one end has and the other lacks, whatever else is wrong with both."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from distbench.core.findings import Difference, Finding, Ground, Judgement, Verdict
from distbench.judge import thresholds as t
from distbench.judge.faults import dwarfs, rules_out
from distbench.judge.outcome import Outcome
from distbench.judge.references import Differences
from distbench.judge.upgrade import is_new_or_worse


@dataclass(frozen=True)
class Symptom:
    kind: Ground
    cause: str
    having: Outcome
    lacking: Outcome
    finding: Finding | None = None

    def shows_in(self, outcome: Outcome) -> bool | None:
        """None where something else hides the answer. A slowdown is told by timing, not here."""
        if self.finding is None:
            return _moved(self.lacking, outcome) is not None if outcome.fingerprint else None
        judgement = outcome.judgement
        if any(_is_same(each, self.finding) and _is_apart(each, self.lacking.judgement) for each in judgement.faults):
            return True
        as_lacking = judgement.faults and not any(_is_apart(each, self.lacking.judgement) for each in judgement.faults)
        return False if as_lacking or rules_out(judgement, self.finding) else None


def _is_same(finding: Finding, sought: Finding) -> bool:
    if finding.kind != sought.kind:
        return False
    if sought.verdict is Verdict.CRASHED:
        return difflib.SequenceMatcher(None, finding.pattern, sought.pattern).ratio() >= t.SAME_ERROR
    return sought.verdict is Verdict.HUNG or (finding.pattern == sought.pattern and not dwarfs(sought, finding))


def _is_apart(finding: Finding, other: Judgement) -> bool:
    """Whether `other` lacks it, has it far less, or has only something else of its kind."""
    return is_new_or_worse(finding, other) or not any(_is_same(each, finding) for each in other.faults)


def _moved(one: Outcome, other: Outcome) -> str | None:
    prints = one.fingerprint, other.fingerprint
    return Differences(prints).between(*prints)


def _findings(having: Outcome, lacking: Outcome) -> Iterator[Symptom]:
    """The worst first, but a collapse after the drift beneath it, which is the sharper of the two."""
    own = [each for each in having.judgement.faults if _is_apart(each, lacking.judgement)]
    drifts = any(each.verdict is Verdict.DRIFTED for each in own)
    for each in sorted(own, key=lambda each: drifts and each.verdict is Verdict.COLLAPSED):
        yield Symptom(each.kind, each.cause, having, lacking, each)


def symptoms(good: Outcome, bad: Outcome) -> list[Symptom]:
    """In the order in which one is chosen: what BAD got, what moved on one device, and what BAD is rid of.

    A finding that the other end may only be hiding, as behind a crash, is none.
    """

    def clear(found: Iterator[Symptom]) -> list[Symptom]:
        return [each for each in found if each.finding and not _may_hide(each.lacking.judgement, each.finding)]

    changed = [Symptom(Difference.CHANGED, moved, bad, good)] if (moved := _moved(good, bad)) else []
    return [*clear(_findings(bad, good)), *changed, *clear(_findings(good, bad))]


def _may_hide(judgement: Judgement, finding: Finding) -> bool:
    failure = finding.verdict in (Verdict.CRASHED, Verdict.HUNG)
    return judgement.verdict is Verdict.SKIPPED or not (failure or judgement.conclusive)
