"""Writes a page and a data file for each case. static/case.js draws the page from the case's views."""

import math
from collections.abc import Iterator

from distbench.core.wording import listing
from distbench.judge.backends import BACKEND_TITLES
from distbench.judge.faster import faster_but_wrong
from distbench.judge.faults.listing import FaultList
from distbench.judge.history import Cell, History
from distbench.judge.outcome import Outcome, Scores
from distbench.judge.speed import step_time_interval
from distbench.judge.table import VerdictTable
from distbench.judge.upgrade import gone_between, is_new_or_worse
from distbench.site.addresses import case_page, stack_details, stack_page
from distbench.site.looks import NOT_MEASURED
from distbench.site.pages import Pages
from distbench.site.scripts import write_data
from distbench.site.side_by_side import SideBySide

# A row ends early if the stack was not measured or not timed. `low` and `high` bound the case's throughput.
_COLUMNS = [
    *("stack", "verdict", "machine", "version", "outdated", "event", "faults", "own_file", "details", "page"),
    *("loss_case", "loss_reference", "accuracy_case", "accuracy_reference"),
    *("throughput_case", "low", "high", "throughput_reference", "first_step", "peak_bytes", "faster_but_wrong"),
]


def write_cases(pages: Pages, table: VerdictTable, faults: FaultList, compared: list[SideBySide]) -> None:
    views: dict[str, dict[str, list[object]]] = {case: {} for case in table.features}
    for history in table.histories:
        stacks = [(stack, stack_page(None, stack)) for stack in table.columns(history)]
        for case in history.cases:
            views[case].setdefault(history.backend, []).extend(_views(table, faults, history, case, stacks))
    beside: dict[str, list[object]] = {}
    for release in compared:
        for row in release.rows:
            beside.setdefault(row.case, []).append((release, row))
    for case, by_backend in views.items():
        able = [backend for backend in by_backend if case not in table.lacking[backend]]
        data = case_page(case).removesuffix(".html") + ".js"
        write_data(pages.site, data, [view for backend in able or by_backend for view in by_backend[backend]])
        pages.write(
            case_page(case),
            "case.html",
            case=case,
            data=data,
            features={BACKEND_TITLES[each]: table.features_on(each, case).names for each in able or by_backend},
            tracks={BACKEND_TITLES[backend]: track for backend, track in table.main_tracks.items()},
            lacking=[BACKEND_TITLES[each] for each in table.main_tracks if case in table.lacking[each]],
            beside=beside.get(case, []),
        )


def _views(
    table: VerdictTable, faults: FaultList, history: History, case: str, stacks: list[tuple[str, str]]
) -> Iterator[dict[str, object]]:
    """Yields the case's rows on one track: for all machines together, and for each alone if there are several.

    The first view takes all its timings from one machine, so that two machines never share a line.
    """
    machines, cells = list(history.lines[case]), history.cases[case]
    for only in [None, *machines] if machines[1:] else [None]:
        rows: list[tuple[object, ...]] = []
        previous: dict[str, Outcome] = {}
        for stack, page in stacks:
            cell = cells.get(stack)
            if not (cell and (outcome := cell.on(only) if only else cell.outcome)):
                rows.append((stack, NOT_MEASURED))
                continue
            events = list(changes_in(cell, outcome, previous.get(outcome.version), only))
            previous[outcome.version] = outcome
            timings: tuple[object, ...] = ()
            if pace := table.paces.get((case, stack, only or machines[0])):
                events += [each.text for each in pace.shifts]
                faster = faster_but_wrong(pace.outcome, pace.rivals)
                timings = (*_timings(pace.outcome), bool(faster and faster.confirmed))
            rows.append(
                (
                    *(stack, outcome.judgement.verdict, outcome.machine, outcome.version, cell.outdated),
                    *("; ".join(events), faults.of(outcome), outcome.own_file),
                    *(stack_details(outcome.machine, stack), page),
                    *_quality(outcome.scores, outcome.reference_scores),
                    *timings,
                )
            )
        yield {"track": history.track, "machines": [only] if only else machines, "columns": _COLUMNS, "rows": rows}


def _quality(scores: Scores, reference: Scores) -> tuple[float, ...]:
    return scores.loss, reference.loss, scores.accuracy, reference.accuracy


def _timings(outcome: Outcome) -> tuple[float, ...]:
    scores, batch = outcome.scores, outcome.batch_size or math.nan
    shortest, longest = step_time_interval(scores.step_seconds, scores.block_seconds)
    throughputs = batch / scores.step_seconds, batch / longest, batch / shortest
    return *throughputs, batch / outcome.reference_scores.step_seconds, scores.first_step_seconds, scores.peak_bytes


def changes_in(cell: Cell, outcome: Outcome, previous: Outcome | None, only: str | None) -> Iterator[str]:
    """Describes how the verdict, the findings and the one-device results have changed since the previous stack."""
    if previous and previous.judgement is not outcome.judgement:
        before, after = previous.judgement, outcome.judgement
        if before.verdict is not after.verdict:
            yield f"{before.verdict} to {after.verdict}"
        elif worse := [each.kind for each in after.faults if is_new_or_worse(each, before)]:
            yield f"still {after.verdict}; new or worse: {listing(worse)}"
        elif after.faults and (gone := [each.kind for each in gone_between(before, after)]):
            yield f"still {after.verdict}; no longer found: {listing(gone)}"
    if cell.changed and only in (None, *cell.changed_on):
        yield cell.changed
    if disagreement := cell.disagreement:
        yield disagreement
