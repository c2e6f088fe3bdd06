"""Compares step times. Only those taken in pairs can confirm a change; docs/speed.md has the method."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from distbench.core.schema import Pair, Timing
from distbench.judge import thresholds as t

# Of an interval, in logs. It only keeps the bounds finite.
_WIDEST = 20.0


class SpeedChange(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Speed:
    """The second side's step time over the first's."""

    ratio: float
    low: float
    high: float
    pairs: int = 0
    """Of processes that took turns. 0 where the sides were timed apart."""
    budget: float = t.SLOWDOWN_BUDGET

    @property
    def change(self) -> SpeedChange:
        if self.low > 1 + t.LEAST_EFFECT:
            return SpeedChange.SLOWER
        if self.high < 1 / (1 + t.LEAST_EFFECT):
            return SpeedChange.FASTER
        return SpeedChange.SAME if self.is_within(t.SLOWDOWN_BUDGET) else SpeedChange.UNDECIDED

    @property
    def changed(self) -> bool:
        return self.change in (SpeedChange.SLOWER, SpeedChange.FASTER)

    @property
    def over_budget(self) -> bool:
        return self.low > 1 + self.budget

    @property
    def looks_gross(self) -> bool:
        return self.pairs > 0 and abs(math.log(self.ratio)) > math.log1p(t.GROSS_SPEED_CHANGE)

    @property
    def settled(self) -> bool:
        """Whether further pairs could no longer alter what is said, or whether it blocks."""
        if self.pairs >= t.MOST_PAIRS or (
            self.pairs >= t.FEWEST_PAIRS and self.is_within(min(t.RESOLUTION, self.budget))
        ):
            return True
        # No interval gets narrower than the least effect, so a ratio that close to the budget can never block.
        return self.changed and (self.over_budget or self.ratio <= (1 + self.budget) * (1 + t.LEAST_EFFECT))

    @property
    def interval(self) -> str:
        return f"{self.low:.2f} to {self.high:.2f}"

    @property
    def inverse(self) -> "Speed":
        return Speed(1 / self.ratio, 1 / self.high, 1 / self.low, self.pairs)

    def is_within(self, share: float) -> bool:
        return self.high <= 1 + share and self.low >= 1 / (1 + share)


IDENTICAL = Speed(1.0, 1.0, 1.0)


def step_time(timing: Timing) -> float:
    return statistics.median(timing.step_seconds)


def step_time_interval(median: float, blocks: tuple[float, float]) -> tuple[float, float]:
    """The range of one process's blocks, but so wide that two intervals overlap within the noise between processes."""
    noise = math.sqrt(t.PROCESS_NOISE)
    return min(median / noise, blocks[0]), max(median * noise, blocks[1])


def unpaired(old_seconds: float, new_seconds: float) -> Speed:
    """However far apart they are, the interval holds 1."""
    ratio = new_seconds / old_seconds
    return Speed(ratio, min(ratio / t.PROCESS_NOISE, 1.0), max(ratio * t.PROCESS_NOISE, 1.0))


def paired(pairs: Sequence[Pair], comparisons: int) -> Speed:
    """The mean log ratio of blocks, with a t interval that holds for all `comparisons` at once.

    A pair's variance is that of its rounds plus a process's own bias, or the scatter between pairs if that is
    larger. The degrees of freedom are Satterthwaite's.
    """
    from scipy.special import stdtrit  # slow to import, and stock asv never needs it

    units = [_log_ratios(pair) for pair in pairs]
    means = [statistics.fmean(each) for each in units]
    within = statistics.fmean(_variance(each) / len(each) for each in units)
    expected = within + t.PROCESS_BIAS**2
    excess = max(_variance(means) - expected, 0.0)
    doubt = within**2 / sum(len(each) - 1 for each in units) + excess**2 / (len(pairs) - 1 + t.PRIOR_PAIRS)
    freedom = (expected + excess) ** 2 / doubt if doubt else math.inf
    quantile = -float(stdtrit(min(freedom, 1e6), t.FALSE_ALARM / (2 * t.LOOKS * comparisons)))
    mean, reach = statistics.fmean(means), min(quantile * math.sqrt((expected + excess) / len(pairs)), _WIDEST)
    low, high = math.exp(mean - reach), math.exp(mean + reach)
    if len(pairs) < t.FEWEST_PAIRS:
        low, high = min(low, 1.0), max(high, 1.0)
    return Speed(math.exp(mean), low, high, len(pairs))


def _log_ratios(pair: Pair) -> list[float]:
    """One for every two rounds, since each side goes first in one of them."""
    old, new = pair
    logs = [
        math.log(second) - math.log(first) for first, second in zip(old.step_seconds, new.step_seconds, strict=True)
    ]
    return [(logs[at] + logs[at + 1]) / 2 for at in range(0, len(logs) - 1, 2)]


def _variance(values: list[float]) -> float:
    mean = statistics.fmean(values)
    return sum((each - mean) ** 2 for each in values) / max(len(values) - 1, 1)
