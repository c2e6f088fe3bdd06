"""One case's speed along a track: what each stack is held against, and what the pairs say of it."""

import bisect
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from distbench.core.schema import ONE_DEVICE, Pairing
from distbench.judge import thresholds as t
from distbench.judge.faster import Rival, races_one_device
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed, paired, unpaired

Key = tuple[str, str, str, str]
"""A case, its version, the old side and the new one."""
Speeds = dict[Key, Speed]


def key_of(pairing: Pairing) -> Key:
    return pairing.case, pairing.version, pairing.old, pairing.new


def speeds_of(pairings: Iterable[Pairing]) -> Speeds:
    return {key_of(each): paired(each.pairs, each.comparisons) for each in pairings}


class Shift(NamedTuple):
    """A change in speed that pairs have confirmed."""

    outcome: Outcome
    since: Rival
    gradual: bool

    @property
    def text(self) -> str:
        speed = self.since.speed
        shown = speed if speed.ratio > 1 else speed.inverse
        steps = ", in small steps" * self.gradual
        return f"{shown.ratio:.2f}x {speed.change} than {self.since.name}{steps} ({shown.interval})"


class Pace(NamedTuple):
    outcome: Outcome
    before: Rival | None
    """The nearest earlier stack on which it was timed."""
    right: Rival | None
    """Unless it is right itself: the nearest stack where it is."""
    one_device: Rival | None
    """If it collapsed."""
    start: Rival | None
    """Where small steps may have added up: the stack from which they did."""

    @property
    def rivals(self) -> list[Rival]:
        """For faster but wrong, in the order in which they count."""
        return [each for each in (self.before, self.right, self.one_device) if each]

    @property
    def shifts(self) -> list[Shift]:
        found = [Shift(self.outcome, self.before, False)] if self.before and self.before.speed.changed else []
        return [*found, Shift(self.outcome, self.start, True)] if self.start and _is_large(self.start.speed) else found


def _is_large(speed: Speed) -> bool:
    return speed.changed and abs(math.log(speed.ratio)) > math.log1p(t.SLOWDOWN_BUDGET)


def paces(line: Iterable[Outcome], speeds: Speeds) -> Iterator[Pace]:
    """Of one case's outcomes on one track, in order. Only those of one version are held against each other."""
    by_version: dict[str, list[Outcome]] = {}
    for each in line:
        if each.timed:
            by_version.setdefault(each.version, []).append(each)
    for timed in by_version.values():
        yield from _paces(timed, speeds)


def _paces(timed: list[Outcome], speeds: Speeds) -> Iterator[Pace]:
    """Steps are added up since the last large change. Their sum only says where to time against that stack itself:
    when it passes the budget, and at the end of the track.
    """
    right = [index for index, each in enumerate(timed) if not each.judgement.findings]
    origin, total = 0, 0.0
    for index, each in enumerate(timed):
        before = _rival(timed[index - 1], each, speeds) if index else None
        nearest = start = None
        if right and each.judgement.findings:
            after = bisect.bisect(right, index)
            place = min(right[max(after - 1, 0) : after + 1], key=lambda place: abs(place - index))
            nearest = _rival(timed[place], each, speeds)
        if before and (_is_large(before.speed) or before.speed.looks_gross):
            origin, total = index, 0.0
        elif before:
            total += math.log(before.speed.ratio) if before.speed.pairs else 0.0
            known = (each.case, each.version, timed[origin].stack, each.stack) in speeds
            due = abs(total) > math.log1p(t.SLOWDOWN_BUDGET) or index == len(timed) - 1
            if index - origin > 1 and (known or due):
                start = _rival(timed[origin], each, speeds)
                total = math.log(start.speed.ratio) if known else total
                if _is_large(start.speed):
                    origin, total = index, 0.0
        yield Pace(each, before, nearest, _one_device(each, speeds), start)


def _rival(other: Outcome, outcome: Outcome, speeds: Speeds) -> Rival:
    case, version = outcome.case, outcome.version
    speed = speeds.get((case, version, other.stack, outcome.stack))
    if speed is None and (backwards := speeds.get((case, version, outcome.stack, other.stack))):
        speed = backwards.inverse
    return Rival(other.stack, other.scores, speed or unpaired(other.scores.step_seconds, outcome.scores.step_seconds))


def _one_device(outcome: Outcome, speeds: Speeds) -> Rival | None:
    scores = outcome.reference_scores
    if not (scores.step_seconds > 0 and races_one_device(outcome)):
        return None
    speed = speeds.get((outcome.case, outcome.version, ONE_DEVICE, outcome.stack))
    return Rival(ONE_DEVICE, scores, speed or unpaired(scores.step_seconds, outcome.scores.step_seconds))
