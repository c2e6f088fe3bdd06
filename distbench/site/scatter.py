"""The data of the overview's plot of speed against accuracy."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from distbench.core.stack_names import track_of
from distbench.judge.faster import FasterButWrong, SpeedBaseline, drifted_or_collapsed
from distbench.judge.table import VerdictTable

# Beyond this many points, those of one case and verdict that would cover each other are drawn once.
_MOST_POINTS = 2000


class _Point(NamedTuple):
    case: str
    machine: str
    track: str
    verdict: str
    faster_but_wrong: bool
    stack: str
    against: str
    """The stack or device that `gain`, the speed-up, and `accuracy_change` are relative to."""
    gain: float
    accuracy_change: float
    timed: str
    """The change in speed that paired timings found, or "unconfirmed" if there are none."""


def scatter_data(table: VerdictTable, faster: Mapping[tuple[str, str, str], FasterButWrong]) -> dict[str, object]:
    """The points, and under "leftOut" the cases that drifted or collapsed but lack a figure to plot them by."""
    points = {}
    for key, pace in table.paces.items():
        (case, stack, machine), found = key, faster.get(key)
        rival = SpeedBaseline(found.than, found.scores, found.speed) if found else pace.right or pace.before
        if rival and math.isfinite(change := pace.outcome.scores.accuracy - rival.scores.accuracy):
            timed = str(rival.speed.change) if rival.speed.pairs else "unconfirmed"
            verdict, confirmed = pace.outcome.judgement.verdict, bool(found and found.confirmed)
            gain = 1 / rival.speed.ratio
            points[key] = _Point(
                case, machine, track_of(stack), verdict, confirmed, stack, rival.name, gain, change, timed
            )
    left_out = {
        (case, each.machine, history.track)
        for history in table.histories
        for case, cells in history.cases.items()
        for cell in cells.values()
        for each in cell.outcomes
        if each.judgement.faults and drifted_or_collapsed(each) and (case, each.stack, each.machine) not in points
    }
    return {"columns": _Point._fields, "rows": _thinned(list(points.values())), "leftOut": sorted(left_out)}


def _thinned(points: list[_Point]) -> list[_Point]:
    cell_size = 0.01
    while len(points) > _MOST_POINTS and cell_size < 1:
        by_cell = {
            (each[:5], round(math.log(each.gain) / (4 * cell_size)), round(each.accuracy_change / cell_size)): each
            for each in points
        }
        points, cell_size = list(by_cell.values()), 2 * cell_size
    return [each._replace(gain=round(each.gain, 4), accuracy_change=round(each.accuracy_change, 4)) for each in points]
