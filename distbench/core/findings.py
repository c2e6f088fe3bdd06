"""The terms in which a case is judged: its findings, their kinds, and the verdicts that they lead to."""

import functools
import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Verdict(StrEnum):
    """The one-word result of a case, in order from best to worst. docs/reference/method.md defines each."""

    SKIPPED = "skipped"
    OK = "ok"
    INCONCLUSIVE = "inconclusive"
    LEAK = "leak"
    MISREPORTED = "misreported"
    DRIFTED = "drifted"
    NAN = "nan"
    COLLAPSED = "collapsed"
    CRASHED = "crashed"
    HUNG = "hung"

    @property
    def severity(self) -> float:
        """The verdict's rank in the order above. Larger is worse."""
        return _SEVERITIES[self]

    @property
    def is_fault(self) -> bool:
        """Whether the verdict means that something went wrong in the training."""
        return self.severity > Verdict.INCONCLUSIVE.severity


# asv's results hold these ranks, so a later verdict goes between two of them.
_SEVERITIES: dict[Verdict, float] = {
    **{verdict: rank for rank, verdict in enumerate(each for each in Verdict if each is not Verdict.LEAK)},
    Verdict.LEAK: 2.5,
}


class Kind(StrEnum):
    """What a finding is about. Each row gives its name and the verdict that it leads to.

    A finding is matched across stacks by its kind. Users write these names in their settings, so they never change.
    """

    verdict: Verdict

    HUNG = "hung", Verdict.HUNG
    CRASHED = "crashed", Verdict.CRASHED
    WEIGHTS_NOT_FINITE = "weights not finite", Verdict.COLLAPSED
    """The trained weights hold NaN or infinity."""
    WORSE_MODEL = "worse model", Verdict.COLLAPSED
    """The trained model's accuracy or loss is materially worse than the reference's."""
    NOT_A_NUMBER = "not a number", Verdict.NAN
    """A reported loss or metric is not finite, although the weights are."""
    WRONG_UPDATES = "wrong updates", Verdict.DRIFTED
    """A step from the reference's state changes the variables differently."""
    REPLICAS_APART = "replicas apart", Verdict.DRIFTED
    """The replicas' copies of the weights differ from each other."""
    MOVED_BETWEEN_STEPS = "moved between steps", Verdict.DRIFTED
    """The weights leave the reference's between two epochs, as through a callback."""
    OTHER_LEARNING_RATE = "other learning rate", Verdict.DRIFTED
    """An epoch starts with another learning rate than the reference's."""
    OTHER_STEPS = "other steps", Verdict.DRIFTED
    """The training has another number of steps or epochs than the reference."""
    NOT_SHARDED = "not sharded", Verdict.DRIFTED
    """A variable or an optimizer's slot is not split over the devices as the layout asks."""
    STATE_LOST = "state lost", Verdict.DRIFTED
    """A variable of the model or its optimizer does not come back from a checkpoint as it was saved."""
    WRONG_INPUT = "wrong input", Verdict.DRIFTED
    """With the user's real input, the replicas together lose, add or repeat examples."""
    NOT_RESTORED = "not restored", Verdict.DRIFTED
    """A model that the old stack has saved does not load, predict or resume on the new one as it does there."""
    WRONG_FIGURES = "wrong figures", Verdict.MISREPORTED
    """A reported loss or metric is not what the weights give."""
    WRONG_OUTPUTS = "wrong outputs", Verdict.MISREPORTED
    """An array from after_fit() is not what one device gives."""
    NOT_EQUAL = "not equal", Verdict.MISREPORTED
    """The two sides of a pair from must_equal() differ, or steps, examples or hooks are miscounted."""
    LEAK = "leak", Verdict.LEAK
    """Memory keeps growing with steps, epochs or models."""
    NO_REFERENCE = "no reference", Verdict.INCONCLUSIVE
    """The training on one device failed, or its weights are not finite."""
    BAD_DATA = "bad data", Verdict.INCONCLUSIVE
    """The workload's data holds NaN or infinity, and so do the results on one device."""
    FROZEN = "frozen", Verdict.INCONCLUSIVE
    """The weights never move on one device."""
    RANDOM = "random", Verdict.INCONCLUSIVE
    """The model draws random numbers that cannot be switched off."""
    CHAOTIC_STEPS = "chaotic steps", Verdict.INCONCLUSIVE
    """Rounding alone changes single steps too much to compare them."""
    CHAOTIC_END = "chaotic end", Verdict.INCONCLUSIVE
    """The model ends up worse, but that may be chance."""
    CHAOTIC_OUTPUTS = "chaotic outputs", Verdict.INCONCLUSIVE
    """Rounding alone changes an array from after_fit() too much to compare it."""
    DOES_NOT_REPEAT = "does not repeat", Verdict.INCONCLUSIVE
    """A step departed from the reference's, but agreed when it was restarted."""
    SKIPPED = "skipped", Verdict.SKIPPED

    def __new__(cls, name: str, verdict: Verdict) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.verdict = verdict
        return member


class Difference(StrEnum):
    """A change that shows only when two stacks are compared. Like a finding, it can block an upgrade."""

    CHANGED = "changed"
    """Results on one device have changed."""
    SLOWER = "slower"


BlockReason = Kind | Difference
"""A reason for which a case can block an upgrade."""


@dataclass(frozen=True)
class Finding:
    """One problem that was found in one case on one stack."""

    kind: Kind
    cause: str
    """A sentence that tells the user what was observed."""
    size: float = 0.0
    """How bad it is. Larger is worse, but only findings of the same kind can be compared."""
    extent: float = 0.0
    """The share of the restarted steps that it affects."""
    figures: frozenset[str] = frozenset()
    """The names of the reported losses and metrics that it affects."""
    step: int | None = None
    """The first step at which it shows."""
    pattern: str = ""
    """A label for the symptom, by which the same fault is recognised in other cases if the kind is not enough."""
    error: str = ""
    """For a crash, its message without the place at which it happened."""
    trigger: str = ""
    """In a workload that has `parts`: the part that shows the finding by itself, if splitting found one."""

    @property
    def verdict(self) -> Verdict:
        return self.kind.verdict


@dataclass(frozen=True)
class Judgement:
    """All that `distbench.judge` concludes from one record."""

    findings: tuple[Finding, ...]
    """The findings, with the worst first."""
    remark: str = ""
    """A sentence that is shown in place of the findings if there are none."""
    asides: tuple[str, ...] = ()
    """Further sentences that are shown whatever the verdict is."""
    parts: tuple[str, ...] = ()
    """The workload's `parts` on this stack. A part that is not among them was not tested."""

    @functools.cached_property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else Verdict.OK

    @functools.cached_property
    def cause(self) -> str:
        """All of `sentences`, joined into one line."""
        return "; ".join(self.sentences)

    @property
    def sentences(self) -> list[str]:
        """What to tell the user: the cause of each finding, or else the remark, and then the asides."""
        return list(filter(None, [*([finding.cause for finding in self.findings] or [self.remark]), *self.asides]))

    @functools.cached_property
    def faults(self) -> tuple[Finding, ...]:
        """The findings whose verdict is a fault."""
        return tuple(finding for finding in self.findings if finding.verdict.is_fault)

    @functools.cached_property
    def trained(self) -> bool:
        """Whether the training ran to its end."""
        return self.verdict not in (Verdict.SKIPPED, Verdict.CRASHED, Verdict.HUNG)

    @functools.cached_property
    def inconclusive(self) -> bool:
        """Whether any finding is inconclusive, even if a worse one decides the verdict."""
        return self.has(Verdict.INCONCLUSIVE)

    @property
    def conclusive(self) -> bool:
        """Whether the case trained and could be judged, so that a finding which is not listed is really absent."""
        return self.trained and not self.inconclusive

    @property
    def weights_not_finite(self) -> bool:
        """Whether training left NaN or infinite weights. If so, the reported figures were not judged."""
        return any(finding.kind is Kind.WEIGHTS_NOT_FINITE for finding in self.findings)

    def has(self, *verdicts: Verdict) -> bool:
        """Whether any finding has one of these verdicts."""
        return any(finding.verdict in verdicts for finding in self.findings)


def magnitude(value: float) -> float:
    """The absolute value, with NaN counted as infinity.

    A gap of NaN is as bad as a gap can be, but NaN itself never compares as larger than a threshold.
    """
    return math.inf if math.isnan(value) else abs(value)


def percent(share: float) -> str:
    """Formats a fraction as a percentage, with two significant digits if it is below 10%."""
    if not math.isfinite(share):
        return "an unbounded amount"
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
