"""Writes the overview page.

It shows the cases that are faster but wrong, the newest stack, the changes in speed, the map of verdicts by case and
stack, and the plot of speed against accuracy.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from distbench.core.findings import Difference, Verdict
from distbench.core.schema import ONE_DEVICE, Commit
from distbench.judge.faster import FasterButWrong
from distbench.judge.speed_history import ConfirmedSpeedChange
from distbench.site.addresses import case_page
from distbench.site.boards import Board
from distbench.site.entries import FaultEntry
from distbench.site.looks import NOT_MEASURED
from distbench.site.pages import Pages, filters
from distbench.site.scripts import write_data

# Beyond this many points, those of one case and verdict that would cover each other are drawn once.
_MOST_POINTS = 2000

# The overview lists the speed changes of this many stacks. A case's page shows all of that case's changes.
_MOST_SHIFTS = 20

# HTML's limit on the columns that one cell spans.
_WIDEST_CELL = 1000


@dataclass(frozen=True)
class Headline:
    """A fault that made some cases both faster and wrong."""

    entry: FaultEntry
    cases: list[FasterButWrong]
    """Each case on the stack where it is most serious, with the most serious case first."""


@dataclass(frozen=True)
class Stretch:
    """One cell of the map: consecutive stacks on which a case has the same verdict and the same one-device results."""

    verdict: str
    stacks: list[str]
    changed: bool
    outdated: bool


def write_overview(pages: Pages, boards: Sequence[Board], entries: Sequence[FaultEntry]) -> None:
    pages.write(
        "index.html",
        "overview.html",
        filters=filters(boards),
        headlines=sorted(_headlines(entries, confirmed=True), key=lambda each: _seriousness_order(each.cases[0])),
        suspects=sorted(_headlines(entries, confirmed=False), key=lambda each: _seriousness_order(each.cases[0])),
        entries=entries,
        boards=[
            {
                "board": board,
                "newest": _newest(board),
                "newest_elsewhere": _wrong_elsewhere(board, board.history.stacks[-1:], boards),
                "sound": (sound := _sound_ranges(board)),
                "sound_elsewhere": _wrong_elsewhere(board, set().union(*sound), boards),
                "shifts": _shifts(board),
                "map": dict(_verdict_map(board)),
                "measured": set().union(*board.history.cases.values()),
            }
            for board in boards
        ],
        marked=any(board.table[["changed", "outdated"]].any(axis=None) for board in boards),
    )
    cases = sorted({case for board in boards for case in board.history.cases})
    data = {
        "pages": [[case, case_page(case)] for case in cases],
        "boards": [{"machine": board.machine, "track": board.track, **_scatter_data(board)} for board in boards],
    }
    write_data(pages.site, "data/overview.js", data)


def _seriousness_order(found: FasterButWrong) -> tuple[bool, bool, float, float]:
    """The sort key that puts the most serious faster-but-wrong result first.

    A case that is only faster than one device comes last, since that is what a strategy is for. Otherwise collapsed
    comes before drifted, then the larger drop in accuracy, then the larger speed-up.
    """
    outcome = found.outcome
    drop = outcome.reference_scores.accuracy - outcome.scores.accuracy
    drifted_only = not outcome.judgement.has(Verdict.COLLAPSED)
    return found.than == ONE_DEVICE, drifted_only, 0.0 if math.isnan(drop) else -drop, found.speed.ratio


def _headlines(entries: Sequence[FaultEntry], *, confirmed: bool) -> Iterator[Headline]:
    """Yields a headline for each fault that has faster-but-wrong cases, either confirmed or unconfirmed ones."""
    for entry in entries:
        stacks, cases = entry.board.history.stacks, []
        for episode in entry.fault.episodes if entry.fault else ():
            if episode.lead.verdict in (Verdict.DRIFTED, Verdict.COLLAPSED):
                found = (entry.board.faster.get((episode.case, stacks[index])) for index in episode.findings)
                cases += sorted(
                    (each for each in found if each and each.confirmed == confirmed), key=_seriousness_order
                )[:1]
        if cases:
            yield Headline(entry, sorted(cases, key=_seriousness_order))


def _shifts(board: Board) -> list[tuple[str, list[ConfirmedSpeedChange], Commit | None]]:
    """The changes in speed grouped by stack, with the newest stack first and the largest slowdown first in each.

    Each group comes with a commit that is known to have caused one of its changes, or None.
    """
    by_stack: dict[str, list[ConfirmedSpeedChange]] = {}
    for each in sorted(board.shifts, key=lambda each: -each.since.speed.ratio):
        by_stack.setdefault(each.outcome.stack, []).append(each)
    found = []
    for stack in [stack for stack in reversed(board.history.stacks) if stack in by_stack][:_MOST_SHIFTS]:
        culprits = (
            board.culprit(each.since.name, stack, [each.outcome.case], [Difference.SLOWER]) for each in by_stack[stack]
        )
        found.append((stack, by_stack[stack], next(filter(None, culprits), None)))
    return found


def _newest(board: Board) -> dict[str, object]:
    """The newest stack's name, its verdict counts, and its rows that are not ok, have changed or are outdated."""
    stack = board.history.stacks[-1]
    rows = board.table[board.table["stack"] == stack]
    return {
        "stack": stack,
        "counts": Counter(rows["verdict"]),
        "remarkable": rows[(rows["verdict"] != Verdict.OK) | (rows["event"] != "") | rows["outdated"]].to_dict(
            "records"
        ),
    }


def _sound_ranges(board: Board) -> list[list[str]]:
    """The ranges of stacks on which every case that ever ran on this board is ok and no one-device result changes."""
    table = board.table
    cases_that_ran = table["case"][~table["verdict"].isin([Verdict.SKIPPED, NOT_MEASURED])]
    table = table[table["case"].isin(cases_that_ran)].assign(ok=table["verdict"] == Verdict.OK)
    stacks = table.groupby("stack", sort=False).agg(ok=("ok", "all"), changed=("changed", "any"))
    starts = stacks["changed"] | ~stacks["ok"]
    if not board.complete:  # unmeasured stacks may lie between two measured ones, and end a range
        starts |= np.array([True, *(not board.follows(*two) for two in itertools.pairwise(stacks.index))])
    return [list(group.index) for _, group in stacks[stacks["ok"]].groupby(starts.cumsum())]


def _wrong_elsewhere(board: Board, stacks: Collection[str], boards: Sequence[Board]) -> dict[str, list[str]]:
    """For each other machine, the cases that have a fault there on any of these stacks.

    The overview shows them so that a few ok cases on one machine do not make a stack look safe.
    """
    found = {
        other.machine: [
            case
            for case, cells in other.history.cases.items()
            if any(cells[stack].judgement.faults for stack in cells.keys() & stacks)
        ]
        for other in boards
        if other.track == board.track and other.machine != board.machine
    }
    return {machine: cases for machine, cases in found.items() if cases}


def _verdict_map(board: Board) -> Iterator[tuple[str, list[Stretch]]]:
    """Yields each case's row of the verdict map, in which consecutive equal cells are merged."""
    table = board.table
    keys = table[["case", "verdict", "outdated"]].assign(part=table.groupby("case").cumcount() // _WIDEST_CELL)
    starts = np.flatnonzero(keys.ne(keys.shift()).any(axis="columns") | table["changed"])
    stacks = table["stack"].tolist()
    first_rows = table.iloc[starts].assign(start=starts, stop=[*starts[1:], len(table)])
    for case, rows in itertools.groupby(first_rows.to_dict("records"), lambda row: row["case"]):
        yield (
            case,
            [
                Stretch(row["verdict"], stacks[row["start"] : row["stop"]], row["changed"], row["outdated"])
                for row in rows
            ],
        )


def _scatter_data(board: Board) -> dict[str, object]:
    """The data of the scatter plot, thinned out if there are too many points.

    "leftOut" names the drifted or collapsed cases that lack a figure, and so cannot be plotted.
    """
    columns = ["case", "stack", "verdict", "against", "gain", "accuracy_change", "timed", "faster_but_wrong"]
    table = board.table[board.table["verdict"] != NOT_MEASURED]
    points = table[columns].replace([math.inf, -math.inf], math.nan).dropna()
    absent = table.drop(points.index)
    left_out = absent["case"][absent["verdict"].isin([Verdict.DRIFTED, Verdict.COLLAPSED])].unique().tolist()
    cell_size = 0.01
    while len(points) > _MOST_POINTS and cell_size < 1:
        grid_cells = points[["case", "verdict", "faster_but_wrong"]].assign(
            x=(np.log(points["gain"]) / (4 * cell_size)).round(), y=(points["accuracy_change"] / cell_size).round()
        )
        points = points[~grid_cells.duplicated(keep="last")]
        cell_size *= 2
    return {"columns": columns, "rows": pd.DataFrame(points).round(4).to_numpy().tolist(), "leftOut": left_out}
