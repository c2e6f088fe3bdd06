"""Decides which speed comparison is timed next, until all are settled or the time is spent.

Each sample is a *pair*: one new process for each side, and the two take turns at training. Some pairs are mandatory and
are timed whatever they cost. The others are optional and share a limited time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from distbench.core.observations import Activity
from distbench.core.schema import ONE_DEVICE, Pair, Pairing
from distbench.core.strategies import SINGLE, TPU, parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.speed import Speed, paired, paired_activities, with_budgets
from distbench.measure.progress import Progress
from distbench.measure.timing import CaseOnStack, TimingFailed, take_turns
from distbench.store.serialization import now
from distbench.system.sharing import clock_without_waiting

# A change that looks large gets up to this many mandatory pairs. One that looks gross gets them until it is settled.
_PAIRS_FOR_A_LARGE_CHANGE = 4

# These set the order of timing, and are in standard errors. A suspected change raises the priority only up to a limit.
# Bonuses then put models ahead of probes, strategies ahead of `single`, and started comparisons ahead of new ones.
_MAX_SUSPICION = 2.0
_MODEL_BONUS = 2.0
_STRATEGY_BONUS = 1.0
_STARTED_BONUS = 0.5


@dataclass(eq=False)
class SpeedComparison:
    """A comparison of the speed of two sides, with the pairs that have been timed for it so far."""

    old: CaseOnStack
    new: CaseOnStack
    apart: Speed
    """The estimate to use until there is a pair. It comes from timings that were taken separately, if there are any."""
    comparisons: int = 1
    """How many comparisons share the report's chance of a false alarm."""
    least_pairs: int = 0
    """How many pairs are mandatory, whatever they show."""
    faster_matters: bool = True
    """Whether a speed-up is worth confirming too, and not only a slowdown."""
    pairs: list[Pair] = field(default_factory=list)
    failed: TimingFailed | None = None
    budget: float = t.SLOWDOWN_BUDGET
    activities: tuple[Activity, ...] = ()
    """What is timed besides the steady steps."""

    @property
    def activity_speeds(self) -> dict[Activity, Speed]:
        return with_budgets(paired_activities(self.pairs, self.comparisons * len(self.activities)), self.budget)

    @property
    def open_activities(self) -> list[Activity]:
        """Those that the next pair times: at first all, and later those that look too slow but are not confirmed."""
        if not self.pairs:
            return list(self.activities)
        found = [
            activity for activity, speed in self.activity_speeds.items() if _needs_confirming(speed, len(self.pairs))
        ]
        return found + ([Activity.COMPUTE] if Activity.REAL_INPUT in found else [])

    @property
    def speed(self) -> Speed:
        return replace(paired(self.pairs, self.comparisons) if self.pairs else self.apart, budget=self.budget)

    @property
    def can_be_paired(self) -> bool:
        """A TPU serves only one process at a time, so its cases cannot be timed in pairs."""
        return parse_strategy(self.new.case.strategy).kind != TPU

    @property
    def name(self) -> str:
        return f"{self.new.case.name} on {self.new.server.installed.stack.name} against {self.against}"

    @property
    def against(self) -> str:
        """The name of the old side: its stack's, or ONE_DEVICE."""
        return self.old.server.installed.stack.name if self.old.case.name == self.new.case.name else ONE_DEVICE

    def pairing(self) -> Pairing:
        """The pairs so far, in the form in which they are stored."""
        case, stack = self.new.case, self.new.server.installed.stack.name
        return Pairing(
            case.workload,
            case.strategy,
            case.version_on(stack),
            self.against,
            stack,
            now(),
            self.comparisons,
            (*self.pairs,),
        )


def sample(
    speed_comparisons: Sequence[SpeedComparison],
    seconds: float,
    progress: Progress,
    on_pair: Callable[[SpeedComparison], None],
    *,
    one_slowdown_blocks: bool = False,
) -> float:
    """Times pairs until every comparison is settled or `seconds` is spent, and returns the seconds that are left.

    Mandatory pairs are timed first and do not count against `seconds`. `on_pair` is called after each successful pair.

    `one_slowdown_blocks` says that one slowdown beyond the budget is enough to block the upgrade. Once one is
    confirmed, other suspected slowdowns get no more mandatory pairs than their `least_pairs`.
    """
    speeds = {comparison: comparison.speed for comparison in speed_comparisons if comparison.can_be_paired}
    while True:
        already_blocked = one_slowdown_blocks and any(
            speed.over_budget for comparison, speed in speeds.items() if comparison.against != ONE_DEVICE
        )
        unsettled = [
            comparison
            for comparison, speed in speeds.items()
            if not (comparison.failed or _is_settled(comparison, speed))
        ]
        mandatory = [
            comparison
            for comparison in unsettled
            if _is_mandatory(comparison, speeds[comparison], slower_matters=not already_blocked)
        ]
        if not (waiting := mandatory or (unsettled if seconds > 0 else [])):
            return seconds
        comparison = max(waiting, key=lambda comparison: _priority(comparison, speeds[comparison]))
        began = clock_without_waiting()
        take_pair(comparison, progress)
        if not comparison.failed:
            speeds[comparison] = comparison.speed
            on_pair(comparison)
        seconds -= 0 if mandatory else clock_without_waiting() - began


def take_pair(comparison: SpeedComparison, progress: Progress) -> None:
    """Times one more pair and adds it to the comparison, or sets the comparison's `failed`."""
    progress.begin(f"timing {comparison.name}, pair {len(comparison.pairs) + 1}")
    # The sides alternate in which is started first, so that any effect of the order does not always favour one.
    direction = -1 if len(comparison.pairs) % 2 else 1
    try:
        old, new = take_turns(*(comparison.old, comparison.new)[::direction], activities=comparison.open_activities)[
            ::direction
        ]
    except TimingFailed as failed:
        comparison.failed = failed
    else:
        comparison.pairs.append((old, new))


def _needs_confirming(speed: Speed, pairs: int) -> bool:
    is_gross = speed.ratio > (1 + speed.budget) * (1 + t.GROSS_SPEED_CHANGE)
    most_pairs = t.MOST_PAIRS if is_gross else _PAIRS_FOR_A_LARGE_CHANGE
    return speed.may_be_over_budget and pairs < most_pairs


def _is_settled(comparison: SpeedComparison, speed: Speed) -> bool:
    """Whether the comparison needs no more pairs.

    Against one device, it is enough to know that the case is not faster.
    """
    if comparison.open_activities:
        return False
    return speed.settled or (comparison.against == ONE_DEVICE and speed.pairs > 0 and speed.low >= 1)


def deserves_more_pairs(speed: Speed) -> bool:
    """Whether the change looks large, and has not yet had the mandatory pairs that a change of its size gets."""
    large = 1 + min(t.SLOWDOWN_BUDGET, speed.budget) if speed.pairs else t.PROCESS_NOISE
    return speed.looks_gross or (speed.pairs < _PAIRS_FOR_A_LARGE_CHANGE and not 1 / large <= speed.ratio <= large)


def _is_mandatory(comparison: SpeedComparison, speed: Speed, *, slower_matters: bool) -> bool:
    """Whether the comparison's next pair is to be timed even if no time is left."""
    if speed.pairs < comparison.least_pairs or (slower_matters and comparison.open_activities):
        return True
    matters = comparison.faster_matters if speed.ratio < 1 else slower_matters and comparison.against != ONE_DEVICE
    return matters and deserves_more_pairs(speed)


def _priority(comparison: SpeedComparison, speed: Speed) -> float:
    """How urgently the comparison needs a pair.

    It is mostly how many standard errors the change lies beyond the budget.
    """
    change, case = math.log(speed.ratio), comparison.new.case
    change = -change if comparison.against == ONE_DEVICE else abs(change) if comparison.faster_matters else change
    standard_error = math.log(min(speed.high / speed.ratio, speed.ratio / speed.low, t.PROCESS_NOISE)) / 3
    suspicion = min((change - math.log1p(t.SLOWDOWN_BUDGET)) / standard_error, _MAX_SUSPICION)
    model_bonus = 0.0 if case.is_probe else _MODEL_BONUS
    strategy_bonus = 0.0 if case.strategy == SINGLE else _STRATEGY_BONUS
    started_bonus = _STARTED_BONUS if speed.pairs else 0.0
    return suspicion + (model_bonus + strategy_bonus) + started_bonus
