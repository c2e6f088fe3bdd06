"""The overview: faster but wrong, the newest stack, changes in speed, the map, and speed against accuracy."""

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
from distbench.judge.pace import Shift
from distbench.site.addresses import case_page
from distbench.site.boards import Board
from distbench.site.entries import Entry
from distbench.site.looks import NOT_MEASURED
from distbench.site.pages import Pages, filters
from distbench.site.scripts import write_data

# Beyond this many points, those of one case and verdict that would cover each other are drawn once.
_MOST_POINTS = 2000

# The overview lists the speed changes of this many stacks. A case's page has all its own.
_MOST_SHIFTS = 20

# HTML's limit on the columns that one cell spans.
_WIDEST_CELL = 1000


@dataclass(frozen=True)
class Headline:
    """One fault under which cases ran faster."""

    entry: Entry
    cases: list[FasterButWrong]
    """Each case at its most telling stack, the gravest first."""


@dataclass(frozen=True)
class Stretch:
    """Neighbouring stacks on which a case has one verdict, and nothing changed on one device."""

    verdict: str
    stacks: list[str]
    changed: bool
    outdated: bool


def write_overview(pages: Pages, boards: Sequence[Board], entries: Sequence[Entry]) -> None:
    pages.write(
        "index.html",
        "overview.html",
        filters=filters(boards),
        headlines=sorted(_headlines(entries, confirmed=True), key=lambda each: _rank(each.cases[0])),
        suspects=sorted(_headlines(entries, confirmed=False), key=lambda each: _rank(each.cases[0])),
        entries=entries,
        boards=[
            {
                "board": board,
                "newest": _newest(board),
                "newest_elsewhere": _wrong_elsewhere(board, board.history.stacks[-1:], boards),
                "sound": (sound := _sound_ranges(board)),
                "sound_elsewhere": _wrong_elsewhere(board, set().union(*sound), boards),
                "shifts": _shifts(board),
                "map": dict(_map(board)),
                "measured": set().union(*board.history.cases.values()),
            }
            for board in boards
        ],
        marked=any(board.table[["changed", "outdated"]].any(axis=None) for board in boards),
    )
    cases = sorted({case for board in boards for case in board.history.cases})
    data = {
        "pages": [[case, case_page(case)] for case in cases],
        "boards": [{"machine": board.machine, "track": board.track, **_points(board)} for board in boards],
    }
    write_data(pages.site, "data/overview.js", data)


def _rank(found: FasterButWrong) -> tuple[bool, bool, float, float]:
    """Faster than one device comes last, since that is what a strategy is for."""
    outcome = found.outcome
    drop = outcome.reference_scores.accuracy - outcome.scores.accuracy
    drifted_only = not outcome.judgement.has(Verdict.COLLAPSED)
    return found.than == ONE_DEVICE, drifted_only, 0.0 if math.isnan(drop) else -drop, found.speed.ratio


def _headlines(entries: Sequence[Entry], *, confirmed: bool) -> Iterator[Headline]:
    for entry in entries:
        stacks, cases = entry.board.history.stacks, []
        for episode in entry.fault.episodes if entry.fault else ():
            if episode.lead.verdict in (Verdict.DRIFTED, Verdict.COLLAPSED):
                found = (entry.board.faster.get((episode.case, stacks[place])) for place in episode.findings)
                cases += sorted((each for each in found if each and each.confirmed == confirmed), key=_rank)[:1]
        if cases:
            yield Headline(entry, sorted(cases, key=_rank))


def _shifts(board: Board) -> list[tuple[str, list[Shift], Commit | None]]:
    """By stack, the newest first, and the largest slowdown first in each. The commit is one that made any of them."""
    by_stack: dict[str, list[Shift]] = {}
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
    """Runs of stacks on which every case that ever runs here is ok, and nothing changes on one device."""
    table = board.table
    runs = table["case"][~table["verdict"].isin([Verdict.SKIPPED, NOT_MEASURED])]
    table = table[table["case"].isin(runs)].assign(ok=table["verdict"] == Verdict.OK)
    stacks = table.groupby("stack", sort=False).agg(ok=("ok", "all"), changed=("changed", "any"))
    starts = stacks["changed"] | ~stacks["ok"]
    if not board.complete:  # nothing is known of what lies between two that were measured
        starts |= np.array([True, *(not board.follows(*two) for two in itertools.pairwise(stacks.index))])
    return [list(group.index) for _, group in stacks[stacks["ok"]].groupby(starts.cumsum())]


def _wrong_elsewhere(board: Board, stacks: Collection[str], boards: Sequence[Board]) -> dict[str, list[str]]:
    """By other machine, the cases with a fault on any of these stacks. A few ok cases must not vouch for a stack."""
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


def _map(board: Board) -> Iterator[tuple[str, list[Stretch]]]:
    table = board.table
    keys = table[["case", "verdict", "outdated"]].assign(part=table.groupby("case").cumcount() // _WIDEST_CELL)
    starts = np.flatnonzero(keys.ne(keys.shift()).any(axis="columns") | table["changed"])
    stacks = table["stack"].tolist()
    heads = table.iloc[starts].assign(start=starts, stop=[*starts[1:], len(table)])
    for case, rows in itertools.groupby(heads.to_dict("records"), lambda row: row["case"]):
        yield (
            case,
            [
                Stretch(row["verdict"], stacks[row["start"] : row["stop"]], row["changed"], row["outdated"])
                for row in rows
            ],
        )


def _points(board: Board) -> dict[str, object]:
    columns = ["case", "stack", "verdict", "against", "gain", "accuracy_change", "timed", "faster_but_wrong"]
    table = board.table[board.table["verdict"] != NOT_MEASURED]
    points = table[columns].replace([math.inf, -math.inf], math.nan).dropna()
    absent = table.drop(points.index)
    left_out = absent["case"][absent["verdict"].isin([Verdict.DRIFTED, Verdict.COLLAPSED])].unique().tolist()
    grain = 0.01
    while len(points) > _MOST_POINTS and grain < 1:
        places = points[["case", "verdict", "faster_but_wrong"]].assign(
            x=(np.log(points["gain"]) / (4 * grain)).round(), y=(points["accuracy_change"] / grain).round()
        )
        points = points[~places.duplicated(keep="last")]
        grain *= 2
    return {"columns": columns, "rows": pd.DataFrame(points).round(4).to_numpy().tolist(), "leftOut": left_out}
