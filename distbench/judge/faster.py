"""Faster but wrong: a case that drifted or collapsed while it ran faster."""

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from distbench.judge.findings import Verdict
from distbench.judge.outcome import Outcome, Scores
from distbench.judge.speed import Speed, SpeedChange, compare_speed

ONE_DEVICE = "one device"


@dataclass(frozen=True)
class FasterButWrong:
    outcome: Outcome
    than: str
    """A stack's name, or ONE_DEVICE."""
    scores: Scores
    """Those of `than`."""
    speed: Speed


def faster_but_wrong(new: Outcome, rivals: Iterable[tuple[Outcome, Speed]]) -> FasterButWrong | None:
    """`rivals` are the same case on other stacks, each with `new`'s step time over its own. The first beaten counts."""
    if not new.judgement.has(Verdict.DRIFTED, Verdict.COLLAPSED):
        return None
    found = [FasterButWrong(new, rival.stack, rival.scores, speed) for rival, speed in rivals]
    if new.judgement.has(Verdict.COLLAPSED) and new.timed and new.reference_scores.step_seconds > 0:
        found.append(FasterButWrong(new, ONE_DEVICE, new.reference_scores, _speed(new.reference_scores, new.scores)))
    return next((each for each in found if each.speed.change is SpeedChange.FASTER), None)


def _speed(old: Scores, new: Scores) -> Speed:
    return compare_speed([(old.step_seconds, new.step_seconds)])


def rivals_along(line: Iterable[Outcome]) -> Iterator[tuple[Outcome, list[tuple[Outcome, Speed]]]]:
    """Each timed outcome of one case on one track, with its rivals among those of its version.

    They are the stack before it and, unless it is right itself, the nearest stack where the case is right.
    """
    by_version: dict[str, list[Outcome]] = {}
    for each in line:
        if each.timed:
            by_version.setdefault(each.version, []).append(each)
    for timed in by_version.values():
        right = [index for index, each in enumerate(timed) if not each.judgement.findings]
        for index, each in enumerate(timed):
            places = [index - 1] if index else []
            if right and each.judgement.findings:
                after = bisect.bisect(right, index)
                places.append(min(right[max(after - 1, 0) : after + 1], key=lambda place: abs(place - index)))
            yield each, [(timed[place], _speed(timed[place].scores, each.scores)) for place in dict.fromkeys(places)]
