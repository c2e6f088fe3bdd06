"""Follows one case's speed along a track: which stacks each stack is compared with, and what the timings show."""

import bisect
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from distbench.core.schema import ONE_DEVICE, Pairing
from distbench.judge import thresholds as t
from distbench.judge.faster import SpeedBaseline, is_timed_against_one_device
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed, paired, unpaired

PairingKey = tuple[str, str, str, str]
"""The case, its version, and the names of the old and the new side."""
Speeds = dict[PairingKey, Speed]


def pairing_key(pairing: Pairing) -> PairingKey:
    return pairing.case, pairing.version, pairing.old, pairing.new


def speeds_of(pairings: Iterable[Pairing]) -> Speeds:
    """Estimates the speed ratio of each pairing from its stored pairs."""
    return {pairing_key(each): paired(each.pairs, each.comparisons) for each in pairings}


class ConfirmedSpeedChange(NamedTuple):
    """A change in a case's speed that paired timings have confirmed."""

    outcome: Outcome
    since: SpeedBaseline
    gradual: bool
    """Whether it built up in small steps over several stacks."""

    @property
    def text(self) -> str:
        speed = self.since.speed
        shown = speed if speed.ratio > 1 else speed.inverse
        steps = ", in small steps" if self.gradual else ""
        text = f"{shown.ratio:.2f}x {speed.change} than {self.since.name}{steps} ({shown.interval})"
        return ", ".join(filter(None, [text, speed.milliseconds]))


class SpeedOnStack(NamedTuple):
    """A case's outcome on one stack, with everything that its speed is compared with."""

    outcome: Outcome
    before: SpeedBaseline | None
    """The nearest earlier stack on which the case was timed."""
    right: SpeedBaseline | None
    """If the case has findings here: the nearest stack, earlier or later, on which it has none."""
    one_device: SpeedBaseline | None
    """If the case collapsed: its reference on the same stack."""
    start: SpeedBaseline | None
    """If small changes in speed may have added up: the stack from which they are counted."""

    @property
    def rivals(self) -> list[SpeedBaseline]:
        """The rivals against which the case may be "faster but wrong", in order of precedence."""
        return [each for each in (self.before, self.right, self.one_device) if each]

    @property
    def shifts(self) -> list[ConfirmedSpeedChange]:
        """The confirmed changes in speed: any change from the previous stack, and a large gradual one."""
        found = (
            [ConfirmedSpeedChange(self.outcome, self.before, False)]
            if self.before and self.before.speed.changed
            else []
        )
        return (
            [*found, ConfirmedSpeedChange(self.outcome, self.start, True)]
            if self.start and _is_large(self.start.speed)
            else found
        )


def _is_large(speed: Speed) -> bool:
    """Whether a change is confirmed and exceeds the default slowdown budget, in either direction."""
    return speed.changed and abs(math.log(speed.ratio)) > math.log1p(t.SLOWDOWN_BUDGET)


def speed_history(outcomes: Iterable[Outcome], speeds: Speeds) -> Iterator[SpeedOnStack]:
    """Yields the `SpeedOnStack` of each timed outcome of one case, given its outcomes on one track, oldest stack first.

    Only outcomes of the same version are compared with each other.
    """
    by_version: dict[str, list[Outcome]] = {}
    for each in outcomes:
        if each.timed:
            by_version.setdefault(each.version, []).append(each)
    for timed in by_version.values():
        yield from _paces_of_one_version(timed, speeds)


def _paces_of_one_version(timed: list[Outcome], speeds: Speeds) -> Iterator[SpeedOnStack]:
    """Yields each outcome's `SpeedOnStack`, and looks for small changes in speed that add up.

    The log ratios between neighbouring stacks are summed from `origin`, the stack of the last large change. The sum
    confirms nothing. It only decides which stacks are compared directly with the origin: those at which it passes the
    budget, and the last of the track.
    """
    correct = [index for index, each in enumerate(timed) if not each.judgement.findings]
    origin, log_ratio_sum = 0, 0.0
    for index, each in enumerate(timed):
        before = _rival(timed[index - 1], each, speeds) if index else None
        nearest_correct = start = None
        if correct and each.judgement.findings:
            after = bisect.bisect(correct, index)
            place = min(correct[max(after - 1, 0) : after + 1], key=lambda place: abs(place - index))
            nearest_correct = _rival(timed[place], each, speeds)
        if before and (_is_large(before.speed) or before.speed.looks_gross):
            origin, log_ratio_sum = index, 0.0
        elif before:
            log_ratio_sum += math.log(before.speed.ratio) if before.speed.pairs else 0.0
            already_paired = (each.case, each.version, timed[origin].stack, each.stack) in speeds
            worth_timing = abs(log_ratio_sum) > math.log1p(t.SLOWDOWN_BUDGET) or index == len(timed) - 1
            if index - origin > 1 and (already_paired or worth_timing):
                start = _rival(timed[origin], each, speeds)
                log_ratio_sum = math.log(start.speed.ratio) if already_paired else log_ratio_sum
                if _is_large(start.speed):
                    origin, log_ratio_sum = index, 0.0
        yield SpeedOnStack(each, before, nearest_correct, _one_device_rival(each, speeds), start)


def _rival(other: Outcome, outcome: Outcome, speeds: Speeds) -> SpeedBaseline:
    """Compares with `other` by their paired timings, stored in either direction, or else by their separate timings."""
    case, version = outcome.case, outcome.version
    speed = speeds.get((case, version, other.stack, outcome.stack))
    if speed is None and (backwards := speeds.get((case, version, outcome.stack, other.stack))):
        speed = backwards.inverse
    return SpeedBaseline(
        other.stack, other.scores, speed or unpaired(other.scores.step_seconds, outcome.scores.step_seconds)
    )


def _one_device_rival(outcome: Outcome, speeds: Speeds) -> SpeedBaseline | None:
    scores = outcome.reference_scores
    if not (scores.step_seconds > 0 and is_timed_against_one_device(outcome)):
        return None
    speed = speeds.get((outcome.case, outcome.version, ONE_DEVICE, outcome.stack))
    return SpeedBaseline(ONE_DEVICE, scores, speed or unpaired(scores.step_seconds, outcome.scores.step_seconds))
