"""Tells whether two findings are alike, and whether a judgement proves that a finding is absent."""

import difflib
import functools
import math

from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.judge import thresholds as t
from distbench.judge.figures import IN_TRAINING
from distbench.judge.narrowing import about, has_parts, parts_of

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


@functools.lru_cache(maxsize=4096)
def is_same_error(pattern: str, other: str) -> bool:
    """Whether two crashes have the same message, apart from a little rewording."""
    return pattern == other or difflib.SequenceMatcher(None, pattern, other).ratio() >= t.SAME_ERROR


def rules_out(judgement: Judgement, finding: Finding) -> bool:
    """Whether the judgement proves that a case does not have this finding, not even hidden behind another."""
    if not has_parts(judgement, parts := parts_of(finding)):
        return False
    judgement = about(judgement, parts)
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
    return not any(_may_hide(other, finding) for other in judgement.faults if family_of(other)[0] == kind)


def _may_hide(other: Finding, finding: Finding) -> bool:
    """Whether a finding of the same kind may be this one, or hide it. Each describes only what went wrong first."""
    if other.trigger != finding.trigger:
        return True  # sizes from different sets of parts cannot be compared
    if finding.kind is Kind.NOT_EQUAL:
        return not finding.figures.isdisjoint(other.figures)  # each pair is judged by itself
    if other.pattern == finding.pattern:
        return not is_far_larger(finding, other)
    if family_of(finding)[0] is Kind.WRONG_FIGURES:
        return other.pattern == IN_TRAINING
    return is_far_larger(other, finding) or (other.step or 0) < (finding.step or 0)
