"""The symptom that a bisection follows: what one end has and the other lacks, whatever else is wrong with both."""

from collections.abc import Iterator
from dataclasses import dataclass

from distbench.core.findings import BlockReason, Difference, Finding, Judgement, Verdict
from distbench.judge.faults.families import is_far_larger, is_same_error, rules_out
from distbench.judge.narrowing import about, has_parts, parts_of, separately
from distbench.judge.outcome import Outcome
from distbench.judge.references import ReferenceDifferences, of_part
from distbench.judge.upgrade import is_new_or_worse


@dataclass(frozen=True)
class Symptom:
    """One difference between a case's outcomes at the two ends of a bisection."""

    kind: BlockReason
    cause: str
    having: Outcome
    """The outcome at the end that has the symptom."""
    lacking: Outcome
    """The outcome at the end that does not have it."""
    finding: Finding | None = None
    """None if the symptom is a slowdown or a change of the results on one device."""
    part: str = ""
    """In a workload that has `parts`: the finding's trigger, or the part whose results change."""

    @property
    def needed_parts(self) -> tuple[str, ...]:
        """The parts that a training needs to show the symptom. There are none if it needs the whole workload."""
        return (self.part,) if self.part in self.having.judgement.parts else separately([self.part])

    def shows_in(self, outcome: Outcome) -> bool | None:
        """Whether the outcome has this symptom, or None if another problem hides the answer.

        This does not apply to a slowdown, which only timing can show.
        """
        if self.finding is None:
            is_comparable = of_part(outcome.fingerprint, self.part or None)
            return self.part in _reference_changes(self.lacking, outcome) if is_comparable else None
        if not has_parts(outcome.judgement, parts := parts_of(self.finding)):
            return None
        judgement = about(outcome.judgement, parts)
        if any(
            _is_same_fault(each, self.finding) and _distinguishes(each, self.lacking.judgement)
            for each in judgement.faults
        ):
            return True
        only_shared_faults = judgement.faults and not any(
            _distinguishes(each, self.lacking.judgement) for each in judgement.faults
        )
        return False if only_shared_faults or rules_out(judgement, self.finding) else None


def _is_same_fault(finding: Finding, sought: Finding) -> bool:
    if (finding.kind, finding.trigger) != (sought.kind, sought.trigger):
        return False
    if sought.verdict is Verdict.CRASHED:
        return is_same_error(finding.pattern, sought.pattern)
    return sought.verdict is Verdict.HUNG or (finding.pattern == sought.pattern and not is_far_larger(sought, finding))


def _distinguishes(finding: Finding, other: Judgement) -> bool:
    """Whether `other` lacks the finding, has it to a much smaller degree, or has only another fault of its kind."""
    return is_new_or_worse(finding, other) or not any(_is_same_fault(each, finding) for each in other.faults)


def _reference_changes(one: Outcome, other: Outcome) -> dict[str, str]:
    """How the results on one device differ in each part. What belongs to no part is listed under ""."""
    fingerprints = one.fingerprint, other.fingerprint
    return {part or "": text for part, text in ReferenceDifferences(fingerprints).by_part(*fingerprints).items()}


def _finding_symptoms(having: Outcome, lacking: Outcome) -> Iterator[Symptom]:
    """Yields a symptom for each finding that sets `having` apart from `lacking`, the worst first.

    A collapse comes last if there is also a drift, because the drift causes it and is the more precise signal.
    """
    distinguishing = [each for each in having.judgement.faults if _distinguishes(each, lacking.judgement)]
    drifts = any(each.verdict is Verdict.DRIFTED for each in distinguishing)
    for each in sorted(distinguishing, key=lambda each: drifts and each.verdict is Verdict.COLLAPSED):
        yield Symptom(each.kind, each.cause, having, lacking, each, each.trigger)


def symptoms(good: Outcome, bad: Outcome) -> list[Symptom]:
    """The differences that a bisection could follow, in order of preference.

    First come the findings that `bad` has gained, then a change of the results on one device, and then the findings
    that `bad` no longer has. A finding is left out if the other end may only be hiding it, such as behind a crash.
    """

    def without_hidden(found: Iterator[Symptom]) -> list[Symptom]:
        return [each for each in found if each.finding and not _may_hide(each.lacking.judgement, each.finding)]

    changed = [
        Symptom(Difference.CHANGED, text, bad, good, part=part) for part, text in _reference_changes(good, bad).items()
    ]
    return [*without_hidden(_finding_symptoms(bad, good)), *changed, *without_hidden(_finding_symptoms(good, bad))]


def _may_hide(judgement: Judgement, finding: Finding) -> bool:
    failure = finding.verdict in (Verdict.CRASHED, Verdict.HUNG)
    if not has_parts(judgement, parts := parts_of(finding)):
        return True
    judgement = about(judgement, parts)
    # A fault of the whole workload is not split, so a part may have the same one behind it.
    is_unsplit = bool(parts) and any(each.kind is finding.kind and not each.trigger for each in judgement.faults)
    return judgement.verdict is Verdict.SKIPPED or is_unsplit or not (failure or judgement.conclusive)
