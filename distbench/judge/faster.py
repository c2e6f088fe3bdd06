"""Faster but wrong: a case that drifted or collapsed while it ran faster."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from distbench.core.findings import Verdict
from distbench.core.strategies import parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.outcome import Outcome, Scores
from distbench.judge.speed import Speed, SpeedChange


class Rival(NamedTuple):
    """The same case on another stack, or the reference on its own."""

    name: str
    """A stack's, or ONE_DEVICE."""
    scores: Scores
    speed: Speed
    """The case's step time over the rival's."""


@dataclass(frozen=True)
class FasterButWrong:
    outcome: Outcome
    than: str
    scores: Scores
    """Those of `than`."""
    speed: Speed

    @property
    def confirmed(self) -> bool:
        return self.speed.change is SpeedChange.FASTER


def is_wrong(outcome: Outcome) -> bool:
    return outcome.judgement.has(Verdict.DRIFTED, Verdict.COLLAPSED)


def races_one_device(outcome: Outcome) -> bool:
    return outcome.judgement.has(Verdict.COLLAPSED) and outcome.strategy != parse_strategy(outcome.strategy).reference


def faster_but_wrong(new: Outcome, rivals: Iterable[Rival]) -> FasterButWrong | None:
    """The first rival that it is confirmed to beat; or else one that it seems to, but was never timed in pairs with."""
    if not is_wrong(new):
        return None
    found = [FasterButWrong(new, each.name, each.scores, each.speed) for each in rivals]
    seeming = (each for each in found if not each.speed.pairs and each.speed.ratio < 1 / t.PROCESS_NOISE)
    return next((each for each in found if each.confirmed), None) or next(seeming, None)
