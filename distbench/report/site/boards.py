"""A board is one machine's history on one track. Timings are compared only within a board."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from distbench.judge.faster import FasterButWrong, faster_but_wrong, rivals_along
from distbench.judge.faults import Fault, faults
from distbench.judge.history import Cell, History, histories
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed, SpeedChange, step_time_interval
from distbench.judge.upgrade import Change, change_between
from distbench.report.site.looks import NOT_MEASURED
from distbench.stacks.names import order

# The table's columns. `gain` and `accuracy_change` are against the stack or device that `against` names.
_COLUMNS = (
    "case",
    "stack",
    "verdict",
    "version",
    "outdated",
    "changed",
    "event",
    "faster_but_wrong",
    "own_file",
    "throughput_case",
    "low",
    "high",
    "throughput_reference",
    "loss_case",
    "loss_reference",
    "accuracy_case",
    "accuracy_reference",
    "against",
    "gain",
    "accuracy_change",
)


@dataclass(frozen=True)
class Board:
    machine: str
    history: History
    """Its stacks include the releases in between that were not measured."""
    newer: list[str]
    """Releases after the last that was measured."""
    faults: list[Fault]
    faster: dict[tuple[str, str], FasterButWrong]
    """By case and stack."""
    table: pd.DataFrame
    """A row for every case on every stack, in order."""

    @property
    def track(self) -> str:
        return self.history.track

    def label(self, stack: str) -> str:
        return stack.removeprefix(f"{self.track}-")


def boards(machine: str, outcomes: Sequence[Outcome], releases: dict[str, list[str]]) -> Iterator[Board]:
    """`releases` are the catalogue's, by track."""
    for measured in histories(outcomes):
        first, last = order(measured.stacks[0]), order(measured.stacks[-1])
        known = releases.get(measured.track, [])
        between = (name for name in known if first < order(name) < last)
        history = replace(measured, stacks=sorted({*measured.stacks, *between}, key=order))
        faster: dict[tuple[str, str], FasterButWrong] = {}
        rows = []
        for case, cells in history.cases.items():
            rivals = {each.stack: found for each, found in rivals_along(cell.outcome for cell in cells.values())}
            for stack in history.stacks:
                if cell := cells.get(stack):
                    if found := faster_but_wrong(cell.outcome, rivals.get(stack, [])):
                        faster[case, stack] = found
                    rows.append(_row(cell, rivals.get(stack, []), found))
                else:
                    rows.append((case, stack, NOT_MEASURED, "", False, False, "", False))
        table = pd.DataFrame([row + (math.nan,) * (len(_COLUMNS) - len(row)) for row in rows], columns=_COLUMNS)
        yield Board(machine, history, [name for name in known if order(name) > last], faults(history), faster, table)


def _row(cell: Cell, rivals: list[tuple[Outcome, Speed]], faster: FasterButWrong | None) -> tuple[object, ...]:
    outcome = cell.outcome
    ours, theirs, batch = outcome.scores, outcome.reference_scores, outcome.batch_size or math.nan
    shortest, longest = step_time_interval(ours.step_seconds, ours.block_seconds)
    against: tuple[object, ...] = ()
    if faster:
        against = faster.than, 1 / faster.speed.ratio, ours.accuracy - faster.scores.accuracy
    elif rivals:
        rival, speed = rivals[-1]
        against = rival.stack, 1 / speed.ratio, ours.accuracy - rival.scores.accuracy
    return (
        *(outcome.case, outcome.stack, str(cell.judgement.verdict), outcome.version, cell.outdated),
        *(cell.changed is not None, "; ".join(_events(cell, rivals)), faster is not None, outcome.own_file),
        *(batch / ours.step_seconds, batch / longest, batch / shortest, batch / theirs.step_seconds),
        *(ours.loss, theirs.loss, ours.accuracy, theirs.accuracy),
        *against,
    )


def _events(cell: Cell, rivals: list[tuple[Outcome, Speed]]) -> Iterator[str]:
    """What is new since the stack before."""
    if cell.previous is None:
        return
    before, after = cell.previous.judgement, cell.judgement
    change = change_between(before, after, moved=False)
    if before.verdict is not after.verdict:
        yield f"{before.verdict} to {after.verdict}"
    elif change is not Change.SAME:
        how = "with a new or worse finding" if change is Change.REGRESSED else "with a finding gone"
        yield f"still {after.verdict}, {how}"
    if cell.changed:
        yield cell.changed
    for rival, speed in rivals:
        if rival is cell.previous and speed.change in (SpeedChange.FASTER, SpeedChange.SLOWER):
            yield f"{max(speed.ratio, 1 / speed.ratio):.1f}x {speed.change} than before (unconfirmed)"
