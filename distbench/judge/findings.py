"""Verdicts and findings."""

import functools
import math
from dataclasses import dataclass
from enum import StrEnum

# What can block an upgrade beside a finding's kind: a change on one device, and a slowdown.
CHANGED, SLOWER = "changed", "slower"

# Of the findings that are faults. Users write them, so they do not change.
KINDS = (
    "hung",
    "crashed",
    "weights not finite",
    "worse model",
    "not a number",
    "wrong updates",
    "replicas apart",
    "moved between steps",
    "other learning rate",
    "other steps",
    "wrong figures",
    "wrong outputs",
)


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


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    kind: str
    """A short name that tells this finding from others with the same verdict, and matches it across stacks."""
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
        return any(finding.kind == "weights not finite" for finding in self.findings)

    def has(self, *verdicts: Verdict) -> bool:
        return any(finding.verdict in verdicts for finding in self.findings)


def magnitude(value: float) -> float:
    """A gap that is NaN is as bad as a gap can be, though it compares as smaller than anything."""
    return math.inf if math.isnan(value) else abs(value)


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "an unbounded amount"
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
