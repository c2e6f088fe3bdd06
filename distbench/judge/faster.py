"""Detects cases that are "faster but wrong": they drifted or collapsed while they also ran faster."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from distbench.core.findings import Verdict
from distbench.core.strategies import parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.outcome import Outcome, Scores
from distbench.judge.speed import Speed, SpeedChange


class SpeedBaseline(NamedTuple):
    """What a case's speed is compared with: the same case on another stack, or its reference on the same stack."""

    name: str
    """The other stack's name, or ONE_DEVICE for the reference."""
    scores: Scores
    speed: Speed
    """The case's step time divided by the rival's."""


@dataclass(frozen=True)
class FasterButWrong:
    """A case that drifted or collapsed, with the rival that it ran faster than."""

    outcome: Outcome
    than: str
    """The rival's name."""
    scores: Scores
    """The rival's scores."""
    speed: Speed

    @property
    def confirmed(self) -> bool:
        """Whether paired timings confirm that the case is faster."""
        return self.speed.change is SpeedChange.FASTER


def drifted_or_collapsed(outcome: Outcome) -> bool:
    """Whether the case drifted or collapsed. No other verdict counts for "faster but wrong"."""
    return outcome.judgement.has(Verdict.DRIFTED, Verdict.COLLAPSED)


def is_timed_against_one_device(outcome: Outcome) -> bool:
    """Whether to compare the case's speed with its reference's: it collapsed, and is not itself the reference."""
    return outcome.judgement.has(Verdict.COLLAPSED) and outcome.strategy != parse_strategy(outcome.strategy).reference


def faster_but_wrong(new: Outcome, rivals: Iterable[SpeedBaseline]) -> FasterButWrong | None:
    """Finds a rival that a drifted or collapsed case ran faster than, or returns None.

    The first rival for which paired timings confirm this is chosen. Failing that, it is the first that was never timed
    in pairs with the case, but is slower by more than the noise between processes.
    """
    if not drifted_or_collapsed(new):
        return None
    found = [FasterButWrong(new, each.name, each.scores, each.speed) for each in rivals]
    unconfirmed = (each for each in found if not each.speed.pairs and each.speed.ratio < 1 / t.PROCESS_NOISE)
    return next((each for each in found if each.confirmed), None) or next(unconfirmed, None)
