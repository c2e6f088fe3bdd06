"""Decides which comparison gets the next pair of processes, until all are settled or the time is spent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from distbench.core.schema import ONE_DEVICE, Pair, Pairing
from distbench.core.strategies import SINGLE, TPU, parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.speed import Speed, paired
from distbench.measure.progress import Progress
from distbench.measure.timing import Side, TimingFailed, take_turns
from distbench.store.serialization import now
from distbench.system.sharing import own_clock

# What looks like a large change gets up to this many pairs, whatever they cost. A gross one gets all.
_OWED_PAIRS = 4

# The order of timing, in standard errors: suspicion counts only so far, and then it matters what a case is.
_MOST_SUSPICION = 2.0
_MODEL_FIRST = 2.0
_STRATEGY_FIRST = 1.0
_BEGUN_FIRST = 0.5


@dataclass(eq=False)
class SpeedComparison:
    """One comparison of speed, while it is being sampled."""

    old: Side
    new: Side
    apart: Speed
    """What is known without pairs."""
    comparisons: int = 1
    least_pairs: int = 0
    faster_matters: bool = True
    pairs: list[Pair] = field(default_factory=list)
    failed: TimingFailed | None = None
    budget: float = t.SLOWDOWN_BUDGET

    @property
    def speed(self) -> Speed:
        return replace(paired(self.pairs, self.comparisons) if self.pairs else self.apart, budget=self.budget)

    @property
    def name(self) -> str:
        return f"{self.new.case.name} on {self.new.server.installed.stack.name} against {self.against}"

    @property
    def against(self) -> str:
        return self.old.server.installed.stack.name if self.old.case == self.new.case else ONE_DEVICE

    def pairing(self) -> Pairing:
        case, stack = self.new.case, self.new.server.installed.stack.name
        return Pairing(
            case.workload, case.strategy, case.version, self.against, stack, now(), self.comparisons, (*self.pairs,)
        )


def sample(
    speed_comparisons: Sequence[SpeedComparison],
    seconds: float,
    progress: Progress,
    keep: Callable[[SpeedComparison], None],
    *,
    one_blocks: bool = False,
) -> float:
    """Pairs that are owed come first and are free; the rest share `seconds`. `keep` is called after each.

    With `one_blocks`, a slowdown beyond the budget decides the matter, and no others are owed their pairs.
    Returns the seconds that are left.
    """
    # A TPU serves one process at a time.
    speeds = {
        comparison: comparison.speed
        for comparison in speed_comparisons
        if parse_strategy(comparison.new.case.strategy).kind != TPU
    }
    while True:
        decided = one_blocks and any(
            speed.over_budget for comparison, speed in speeds.items() if comparison.against != ONE_DEVICE
        )
        unsettled = [
            comparison
            for comparison, speed in speeds.items()
            if not (comparison.failed or _is_settled(comparison, speed))
        ]
        owed = [
            comparison
            for comparison in unsettled
            if _is_owed(comparison, speeds[comparison], slower_matters=not decided)
        ]
        if not (waiting := owed or (unsettled if seconds > 0 else [])):
            return seconds
        comparison = max(waiting, key=lambda comparison: _priority(comparison, speeds[comparison]))
        began = own_clock()
        take_pair(comparison, progress)
        if not comparison.failed:
            speeds[comparison] = comparison.speed
            keep(comparison)
        seconds -= 0 if owed else own_clock() - began


def take_pair(comparison: SpeedComparison, progress: Progress) -> None:
    progress.begin(f"timing {comparison.name}, pair {len(comparison.pairs) + 1}")
    # Whatever comes of being started first must not always fall to one side.
    flip = -1 if len(comparison.pairs) % 2 else 1
    try:
        old, new = take_turns(*(comparison.old, comparison.new)[::flip])[::flip]
    except TimingFailed as failed:
        comparison.failed = failed
    else:
        comparison.pairs.append((old, new))


def _is_settled(comparison: SpeedComparison, speed: Speed) -> bool:
    """Against one device, all that is asked is whether the case is faster."""
    return speed.settled or (comparison.against == ONE_DEVICE and speed.pairs > 0 and speed.low >= 1)


def looks_large(speed: Speed) -> bool:
    """And has not yet had the pairs that this earns."""
    large = 1 + min(t.SLOWDOWN_BUDGET, speed.budget) if speed.pairs else t.PROCESS_NOISE
    return speed.looks_gross or (speed.pairs < _OWED_PAIRS and not 1 / large <= speed.ratio <= large)


def _is_owed(comparison: SpeedComparison, speed: Speed, *, slower_matters: bool) -> bool:
    if speed.pairs < comparison.least_pairs:
        return True
    matters = comparison.faster_matters if speed.ratio < 1 else slower_matters and comparison.against != ONE_DEVICE
    return matters and looks_large(speed)


def _priority(comparison: SpeedComparison, speed: Speed) -> float:
    """Mostly how far beyond the budget it seems to lie."""
    change, case = math.log(speed.ratio), comparison.new.case
    change = -change if comparison.against == ONE_DEVICE else abs(change) if comparison.faster_matters else change
    error = math.log(min(speed.high / speed.ratio, speed.ratio / speed.low, t.PROCESS_NOISE)) / 3
    suspicion = min((change - math.log1p(t.SLOWDOWN_BUDGET)) / error, _MOST_SUSPICION)
    kind = _MODEL_FIRST * (not case.is_probe) + _STRATEGY_FIRST * (case.strategy != SINGLE)
    return suspicion + kind + _BEGUN_FIRST * bool(speed.pairs)
