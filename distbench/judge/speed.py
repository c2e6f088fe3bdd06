"""Compares step times that were taken in separate processes."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from distbench.judge import thresholds as t
from distbench.records.schema import Timing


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

    @property
    def change(self) -> SpeedChange:
        if self.low > 1:
            return SpeedChange.SLOWER
        if self.high < 1:
            return SpeedChange.FASTER
        narrow = self.high <= 1 + t.SLOWDOWN_BUDGET and self.low >= 1 / (1 + t.SLOWDOWN_BUDGET)
        return SpeedChange.SAME if narrow else SpeedChange.UNDECIDED

    @property
    def over_budget(self) -> bool:
        return self.low > 1 + t.SLOWDOWN_BUDGET


IDENTICAL = Speed(1.0, 1.0, 1.0)


def step_time(timing: Timing) -> float:
    return statistics.median(timing.step_seconds)


def step_time_interval(median: float, blocks: tuple[float, float]) -> tuple[float, float]:
    """The range of one process's blocks, but so wide that two intervals overlap unless `compare_speed` decides."""
    noise = math.sqrt(t.PROCESS_NOISE)
    return min(median / noise, blocks[0]), max(median * noise, blocks[1])


def compare_speed(pairs: Sequence[tuple[float, float]]) -> Speed:
    """Of pairs of step times. The interval spans every pair's ratio, and is widened by the noise between processes.

    Blocks within one process agree far better than processes do, so their scatter would give false alarms.
    """
    ratios = [second / first for first, second in pairs]
    return Speed(statistics.median(ratios), min(ratios) / t.PROCESS_NOISE, max(ratios) * t.PROCESS_NOISE)
