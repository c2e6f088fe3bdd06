"""Verdicts and findings."""

import functools
import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Verdict(StrEnum):
    """Best first. docs/method.md defines them."""

    SKIPPED = "skipped"
    OK = "ok"
    INCONCLUSIVE = "inconclusive"
    MISREPORTED = "misreported"
    DRIFTED = "drifted"
    NAN = "nan"
    COLLAPSED = "collapsed"
    CRASHED = "crashed"
    HUNG = "hung"

    @property
    def severity(self) -> int:
        return _SEVERITIES[self]

    @property
    def is_fault(self) -> bool:
        return self.severity > Verdict.INCONCLUSIVE.severity


_SEVERITIES = {verdict: rank for rank, verdict in enumerate(Verdict)}


class Kind(StrEnum):
    """What a finding is about. Each row gives its name and the verdict that it leads to.

    A finding is matched across stacks by its kind. Users write these names in their settings, so they never change.
    """

    verdict: Verdict

    HUNG = "hung", Verdict.HUNG
    CRASHED = "crashed", Verdict.CRASHED
    WEIGHTS_NOT_FINITE = "weights not finite", Verdict.COLLAPSED
    WORSE_MODEL = "worse model", Verdict.COLLAPSED
    NOT_A_NUMBER = "not a number", Verdict.NAN
    WRONG_UPDATES = "wrong updates", Verdict.DRIFTED
    REPLICAS_APART = "replicas apart", Verdict.DRIFTED
    MOVED_BETWEEN_STEPS = "moved between steps", Verdict.DRIFTED
    OTHER_LEARNING_RATE = "other learning rate", Verdict.DRIFTED
    OTHER_STEPS = "other steps", Verdict.DRIFTED
    WRONG_FIGURES = "wrong figures", Verdict.MISREPORTED
    WRONG_OUTPUTS = "wrong outputs", Verdict.MISREPORTED
    NO_REFERENCE = "no reference", Verdict.INCONCLUSIVE
    FROZEN = "frozen", Verdict.INCONCLUSIVE
    RANDOM = "random", Verdict.INCONCLUSIVE
    CHAOTIC_STEPS = "chaotic steps", Verdict.INCONCLUSIVE
    CHAOTIC_END = "chaotic end", Verdict.INCONCLUSIVE
    CHAOTIC_OUTPUTS = "chaotic outputs", Verdict.INCONCLUSIVE
    DOES_NOT_REPEAT = "does not repeat", Verdict.INCONCLUSIVE
    SKIPPED = "skipped", Verdict.SKIPPED

    def __new__(cls, name: str, verdict: Verdict) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.verdict = verdict
        return member


class Difference(StrEnum):
    """What only a comparison of two stacks can show. Like a finding, it can block an upgrade."""

    CHANGED = "changed"
    """Results on one device have changed."""
    SLOWER = "slower"


Ground = Kind | Difference
"""A reason for which a case can block an upgrade."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    cause: str
    size: float = 0.0
    """Larger is worse, among findings of one kind."""
    extent: float = 0.0
    """The share of the restarted steps that it affects."""
    figures: frozenset[str] = frozenset()
    """The reported figures that it affects."""
    step: int | None = None
    """The first step at which it shows."""
    pattern: str = ""
    """What marks the same cause in other cases, where the kind alone does not."""

    @property
    def verdict(self) -> Verdict:
        return self.kind.verdict


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    """Worst first."""
    remark: str = ""
    """What to know about a case without findings."""
    asides: tuple[str, ...] = ()
    """What to know beside any verdict."""

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else Verdict.OK

    @property
    def cause(self) -> str:
        return "; ".join(self.sentences)

    @property
    def sentences(self) -> list[str]:
        return list(filter(None, [*([finding.cause for finding in self.findings] or [self.remark]), *self.asides]))

    @functools.cached_property
    def faults(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.verdict.is_fault)

    @property
    def trained(self) -> bool:
        return self.verdict not in (Verdict.SKIPPED, Verdict.CRASHED, Verdict.HUNG)

    @property
    def inconclusive(self) -> bool:
        return self.has(Verdict.INCONCLUSIVE)

    @property
    def conclusive(self) -> bool:
        """Whether a finding that it lacks is really absent."""
        return self.trained and not self.inconclusive

    @property
    def weights_not_finite(self) -> bool:
        """Then its reported figures were not judged."""
        return any(finding.kind is Kind.WEIGHTS_NOT_FINITE for finding in self.findings)

    def has(self, *verdicts: Verdict) -> bool:
        return any(finding.verdict in verdicts for finding in self.findings)


def magnitude(value: float) -> float:
    """A gap that is NaN is as bad as a gap can be, though it compares as smaller than anything."""
    return math.inf if math.isnan(value) else abs(value)


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "an unbounded amount"
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
