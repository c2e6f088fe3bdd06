"""Writes the overview page. static/overview.js makes its counts follow the filters, and static/map.js adds the map."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from distbench.core.bisections import Traceable
from distbench.core.findings import Difference, Verdict
from distbench.core.schema import ONE_DEVICE, Commit
from distbench.core.stack_names import backend_name, order, track_of
from distbench.judge.faster import FasterButWrong, faster_but_wrong
from distbench.judge.faults.listing import FaultList
from distbench.judge.faults.model import Fault
from distbench.judge.history import History, track_order
from distbench.judge.speed_history import ConfirmedSpeedChange
from distbench.judge.table import VerdictTable
from distbench.site.pages import Pages
from distbench.site.scatter import scatter_data
from distbench.site.scripts import write_data
from distbench.site.side_by_side import SideBySide
from distbench.site.timeline import timeline

# The overview lists the speed changes of this many stacks for each backend. A case's page shows all of its own.
_MOST_SHIFTS = 20


@dataclass(frozen=True)
class Headline:
    """A fault that made some cases both faster and wrong."""

    fault: Fault
    cases: list[FasterButWrong]
    """Each case where it is most serious on each track and machine, with the most serious first."""
    on_commit: tuple[Commit, FasterButWrong] | None
    """The commit that made a case faster than its parent while it had this fault, if one is known, with that case."""


def write_overview(pages: Pages, table: VerdictTable, faults: FaultList, compared: list[SideBySide]) -> None:
    faster = {key: found for key, pace in table.paces.items() if (found := faster_but_wrong(pace.outcome, pace.rivals))}
    in_order = sorted(faster.values(), key=_seriousness_order)
    pages.write(
        "index.html",
        "overview.html",
        tracks=[_track(table, faults, history) for history in table.histories],
        entries=faults.entries,
        compared=compared,
        essential={
            each.id
            for each in faults.entries
            if not each.triggers or any(table.features[case].own for case in each.cases)
        },
        headlines=_headlines(table, faults, [each for each in in_order if each.confirmed]),
        suspects=_headlines(table, faults, [each for each in in_order if not each.confirmed]),
        shifts=list(_shifts(table)),
    )
    write_data(pages.site, "data/overview.js", scatter_data(table, faster))


def _track(table: VerdictTable, faults: FaultList, history: History) -> dict[str, object]:
    """A track's newest measured stack with its open faults, and the track's timeline."""
    newest = history.stacks[-1]
    cells = [row[newest] for row in history.cases.values() if newest in row]
    shown = faults.in_cells(cells)
    return {
        "name": history.track,
        "is_main": history.track in table.main_tracks.values(),
        "newest": newest,
        "open": [each for each in faults.entries if each.id in shown],
        "not_measured_again": [
            each for each in faults.entries if each.is_open and each.track == history.track and each.id not in shown
        ],
        "newer": [name for name in table.releases.get(history.track, ()) if order(name) > order(newest)],
        "timeline": timeline(history.track, table.columns(history), faults.entries),
    }


def _seriousness_order(found: FasterButWrong) -> tuple[bool, bool, float, float]:
    """The sort key that puts the most serious faster-but-wrong result first.

    A case that is only faster than one device comes last, since that is what a strategy is for. Otherwise collapsed
    comes before drifted, then the larger drop in accuracy, then the larger speed-up.
    """
    outcome = found.outcome
    drop = outcome.reference_scores.accuracy - outcome.scores.accuracy
    drifted_only = not outcome.judgement.has(Verdict.COLLAPSED)
    return found.than == ONE_DEVICE, drifted_only, 0.0 if math.isnan(drop) else -drop, found.speed.ratio


def _headlines(table: VerdictTable, faults: FaultList, in_order: list[FasterButWrong]) -> list[Headline]:
    """Groups faster-but-wrong results, which come with the most serious first, by the fault that made them wrong."""
    by_fault: dict[str, dict[tuple[str, str, str], FasterButWrong]] = {}
    on_commit: dict[str, tuple[Commit, FasterButWrong]] = {}
    for found in in_order:
        outcome = found.outcome
        drift = next(each for each in outcome.judgement.faults if each.verdict in (Verdict.DRIFTED, Verdict.COLLAPSED))
        name = faults.id_of(outcome, drift)
        by_fault.setdefault(name, {}).setdefault((outcome.case, track_of(outcome.stack), outcome.machine), found)
        if outcome.stack in table.commits and table.follows(found.than, outcome.stack):
            on_commit.setdefault(name, (table.commits[outcome.stack], found))
    by_id = {each.id: each for each in faults.entries}
    return [Headline(by_id[name], list(cases.values()), on_commit.get(name)) for name, cases in by_fault.items()]


def _shifts(table: VerdictTable) -> Iterator[tuple[str, str, str, list[ConfirmedSpeedChange], Commit | None]]:
    """Yields a stack, its track and a machine with their changes in speed, and a commit that caused one, if known.

    Within a track the newest stack comes first, and within a stack the largest slowdown.
    """
    by_stack: dict[tuple[str, str], list[ConfirmedSpeedChange]] = {}
    for (_, stack, machine), pace in table.paces.items():
        for each in pace.shifts:
            by_stack.setdefault((stack, machine), []).append(each)
    newest_first = sorted(by_stack, key=lambda key: order(key[0]), reverse=True)
    listed = Counter[str]()
    for stack, machine in sorted(newest_first, key=lambda key: track_order(track_of(key[0]))):
        listed[backend_name(stack)] += 1
        if listed[backend_name(stack)] > _MOST_SHIFTS:
            continue
        shifts = sorted(by_stack[stack, machine], key=lambda each: -each.since.speed.ratio)
        culprits = (
            table.culprit(each.since.name, stack, [Traceable(each.outcome.case, Difference.SLOWER)], machine=machine)
            for each in shifts
        )
        yield stack, track_of(stack), machine, shifts, next(filter(None, culprits), None)
