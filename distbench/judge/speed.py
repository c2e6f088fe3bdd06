"""Compares step times. Only timings taken in pairs can confirm a change.

A pair is two processes, one for each side, that take turns at training. docs/reference/speed.md has the method.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from distbench.core.observations import Activity
from distbench.core.schema import Pair, Timing
from distbench.judge import thresholds as t

# The largest half-width of a confidence interval, on a log scale. It only keeps the bounds finite.
_MAX_LOG_HALF_WIDTH = 20.0


class SpeedChange(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Speed:
    """The ratio of the new side's step time to the old side's, with its confidence interval. Above 1 is slower."""

    ratio: float
    low: float
    high: float
    pairs: int = 0
    """How many pairs of processes it is estimated from. It is 0 if the two sides were timed separately."""
    budget: float = t.SLOWDOWN_BUDGET
    """The fraction by which the new side may be slower without blocking an upgrade."""
    old_seconds: float = 0.0
    """The old side's step time in the pairs, or 0 if it is not known."""

    @property
    def change(self) -> SpeedChange:
        if self.low > 1 + t.LEAST_EFFECT:
            return SpeedChange.SLOWER
        if self.high < 1 / (1 + t.LEAST_EFFECT):
            return SpeedChange.FASTER
        return SpeedChange.SAME if self.is_within(t.SLOWDOWN_BUDGET) else SpeedChange.UNDECIDED

    @property
    def changed(self) -> bool:
        """Whether the new side is confirmed to be slower or faster."""
        return self.change in (SpeedChange.SLOWER, SpeedChange.FASTER)

    @property
    def over_budget(self) -> bool:
        """Whether the whole interval lies beyond the slowdown budget."""
        return self.low > 1 + self.budget

    @property
    def may_be_over_budget(self) -> bool:
        """Whether the estimate exceeds the budget, although its interval does not confirm that."""
        return self.low <= 1 + self.budget < self.ratio

    @property
    def looks_gross(self) -> bool:
        """Whether the pairs so far suggest a change beyond GROSS_SPEED_CHANGE in either direction, confirmed or not."""
        return self.pairs > 0 and abs(math.log(self.ratio)) > math.log1p(t.GROSS_SPEED_CHANGE)

    @property
    def settled(self) -> bool:
        """Whether sampling can stop.

        It can after MOST_PAIRS, or once more pairs could alter neither the reported change nor whether it blocks.
        """
        if self.pairs >= t.MOST_PAIRS or (
            self.pairs >= t.FEWEST_PAIRS and self.is_within(min(t.RESOLUTION, self.budget))
        ):
            return True
        # No interval gets narrower than LEAST_EFFECT, so a ratio that close to the budget can never block.
        return self.changed and (self.over_budget or self.ratio <= (1 + self.budget) * (1 + t.LEAST_EFFECT))

    @property
    def interval(self) -> str:
        return f"{self.low:.2f} to {self.high:.2f}"

    @property
    def inverse(self) -> "Speed":
        return Speed(1 / self.ratio, 1 / self.high, 1 / self.low, self.pairs, old_seconds=self.old_seconds * self.ratio)

    @property
    def milliseconds(self) -> str:
        """The change in a step's time, in words, or "" if it is not known.

        A ratio from a small model overstates a fixed cost for each step, which means little to a large model.
        """
        change = 1000 * self.old_seconds * (self.ratio - 1)
        digits = 0 if abs(change) >= 10 else 1 if abs(change) >= 1 else 2
        return f"{abs(change):,.{digits}f} ms {'more' if change > 0 else 'less'} a step" if change else ""

    def is_within(self, share: float) -> bool:
        """Whether the whole interval lies within this fraction of no change, in both directions."""
        return self.high <= 1 + share and self.low >= 1 / (1 + share)


IDENTICAL = Speed(1.0, 1.0, 1.0)


def step_time(timing: Timing) -> float:
    return statistics.median(timing.step_seconds)


def step_time_interval(median: float, blocks: tuple[float, float]) -> tuple[float, float]:
    """An interval for a step time that was measured in one process.

    It covers the fastest and the slowest block. It is also wide enough that two such intervals overlap whenever their
    medians differ by no more than the noise between processes.
    """
    noise = math.sqrt(t.PROCESS_NOISE)
    return min(median / noise, blocks[0]), max(median * noise, blocks[1])


def unpaired(old_seconds: float, new_seconds: float) -> Speed:
    """The ratio of two step times that were measured separately.

    Its interval always includes 1, so it never confirms a change.
    """
    ratio = new_seconds / old_seconds
    return Speed(ratio, min(ratio / t.PROCESS_NOISE, 1.0), max(ratio * t.PROCESS_NOISE, 1.0))


def paired(pairs: Sequence[Pair], comparisons: int) -> Speed:
    """Estimates the ratio from pairs, as the mean log ratio of their blocks.

    The t interval is widened so that it holds for all of a report's `comparisons` at once. The variance of a pair's
    estimate is that of its rounds plus that of a process's own bias, or the variance between pairs if that is larger.
    The degrees of freedom come from Satterthwaite's approximation.
    """
    from scipy.special import stdtrit  # slow to import, and stock asv never needs it

    log_ratios = [_log_ratios(pair) for pair in pairs]
    means = [statistics.fmean(each) for each in log_ratios]
    within = statistics.fmean(_variance(each) / len(each) for each in log_ratios)
    expected = within + t.PROCESS_BIAS**2
    excess = max(_variance(means) - expected, 0.0)
    uncertainty = within**2 / sum(len(each) - 1 for each in log_ratios) + excess**2 / (len(pairs) - 1 + t.PRIOR_PAIRS)
    degrees_of_freedom = (expected + excess) ** 2 / uncertainty if uncertainty else math.inf
    quantile = -float(stdtrit(min(degrees_of_freedom, 1e6), t.FALSE_ALARM / (2 * t.LOOKS * comparisons)))
    mean, half_width = (
        statistics.fmean(means),
        min(quantile * math.sqrt((expected + excess) / len(pairs)), _MAX_LOG_HALF_WIDTH),
    )
    low, high = math.exp(mean - half_width), math.exp(mean + half_width)
    if len(pairs) < t.FEWEST_PAIRS:
        low, high = min(low, 1.0), max(high, 1.0)
    old_seconds = statistics.median(step_time(old) for old, _ in pairs)
    return Speed(math.exp(mean), low, high, len(pairs), old_seconds=old_seconds)


def paired_activities(pairs: Sequence[Pair], comparisons: int) -> dict[Activity, Speed]:
    """The ratio for each further activity, from the pairs in which it was timed on both sides."""
    found = {}
    for activity in Activity:
        blocks = [(dict(old.activities).get(activity), dict(new.activities).get(activity)) for old, new in pairs]
        if own := [(Timing(old, 0.0, 0), Timing(new, 0.0, 0)) for old, new in blocks if old and new]:
            found[activity] = paired(own, comparisons)
    return found


def with_budgets(speeds: Mapping[Activity, Speed], budget: float) -> dict[Activity, Speed]:
    """Gives each activity's speed its own budget, given the one for a step of fit().

    The steady steps judge the computing, so a step with the real input is allowed whatever that has become slower.
    """
    budgets = dict.fromkeys(speeds, max(budget, t.SIDE_BUDGET))
    budgets |= {Activity.TRAIN_ON_BATCH: budget, Activity.REAL_INPUT: budget, Activity.COMPUTE: math.inf}
    if gap := speeds.get(Activity.EPOCH_GAP):
        budgets[Activity.EPOCH_GAP] = max(budgets[Activity.EPOCH_GAP], t.LEAST_GAP_SECONDS / gap.old_seconds)
    if (real := speeds.get(Activity.REAL_INPUT)) and (compute := speeds.get(Activity.COMPUTE)):
        budgets[Activity.REAL_INPUT] += max(compute.ratio - 1, 0) * min(compute.old_seconds / real.old_seconds, 1)
    return {activity: replace(speed, budget=budgets[activity]) for activity, speed in speeds.items()}


def _log_ratios(pair: Pair) -> list[float]:
    """The log ratios of new to old step time, averaged over every two rounds, since each side goes first in one."""
    old, new = pair
    logs = [
        math.log(second) - math.log(first) for first, second in zip(old.step_seconds, new.step_seconds, strict=True)
    ]
    return [(logs[index] + logs[index + 1]) / 2 for index in range(0, len(logs) - 1, 2)]


def _variance(values: list[float]) -> float:
    mean = statistics.fmean(values)
    return sum((each - mean) ** 2 for each in values) / max(len(values) - 1, 1)
