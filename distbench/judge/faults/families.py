"""Tells whether two findings are alike, and whether a judgement proves that a finding is absent."""

import difflib
import math

from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.judge import thresholds as t
from distbench.judge.figures import IN_TRAINING

Family = tuple[Kind, str]
"""The kind and the pattern of a finding. Only findings of one family can start or continue the same fault."""


def family_of(finding: Finding) -> Family:
    """The family of a finding, in which a NaN figure counts as a wrong figure.

    One fault can cause both: a figure that grows with every step is NaN after a long epoch, and merely wrong after a
    short one.
    """
    return (Kind.WRONG_FIGURES if finding.verdict is Verdict.NAN else finding.kind), finding.pattern


def variety_of(finding: Finding) -> str:
    """What tells separate faults of one kind apart, as unsharded slots from unsharded weights, or "" if nothing does.

    Other patterns only describe how a fault shows, which can change while the fault stays the same.
    """
    return finding.pattern if finding.kind in (Kind.NOT_SHARDED, Kind.REPLICAS_APART) else ""


def _size(finding: Finding) -> float:
    return math.inf if finding.verdict is Verdict.NAN else finding.size


def is_far_larger(one: Finding, other: Finding) -> bool:
    """Whether `one` is so much larger than `other` that it is taken for another fault. NaN is infinitely large."""
    return _size(one) > t.OTHER_FAULT_FACTOR * _size(other)


def is_same_error(pattern: str, other: str) -> bool:
    """Whether two crashes have the same message, apart from a little rewording."""
    return pattern == other or difflib.SequenceMatcher(None, pattern, other).ratio() >= t.SAME_ERROR


def rules_out(judgement: Judgement, finding: Finding) -> bool:
    """Whether the judgement proves that a case does not have this finding, not even hidden behind another."""
    if finding.verdict in (Verdict.CRASHED, Verdict.HUNG):
        return judgement.trained
    if not judgement.conclusive:
        return False
    kind, pattern = family_of(finding)
    if kind is Kind.WRONG_FIGURES:
        if judgement.weights_not_finite:
            return False
        if finding.verdict is Verdict.MISREPORTED and pattern == IN_TRAINING and judgement.has(Verdict.DRIFTED):
            return False  # once the weights have drifted, the running loss has nothing to be compared with
    # A judgement has at most one finding of each kind, which describes what went wrong first.
    other = next((each for each in judgement.faults if family_of(each)[0] == kind), None)
    if other is None:
        return True
    if other.pattern == pattern:
        return is_far_larger(finding, other)
    if kind is Kind.WRONG_FIGURES:
        return other.pattern != IN_TRAINING
    return not (is_far_larger(other, finding) or (other.step or 0) < (finding.step or 0))
