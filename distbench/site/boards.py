"""Builds the boards from which all pages are written.

A board is one machine's history on one track. Timings are compared only within a board.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from distbench.core.schema import Bisection, Commit
from distbench.core.stack_names import label, order
from distbench.judge.faster import FasterButWrong, SpeedBaseline, faster_but_wrong
from distbench.judge.faults import Fault, faults
from distbench.judge.history import Cell, History, histories
from distbench.judge.speed import step_time_interval
from distbench.judge.speed_history import ConfirmedSpeedChange, SpeedOnStack, Speeds, speed_history
from distbench.judge.upgrade import Change, change_between
from distbench.site.looks import NOT_MEASURED
from distbench.site.records import StackResults

# The columns of `Board.table`. `low` and `high` bound the case's throughput. `gain` (the speed-up) and
# `accuracy_change` are relative to the stack or device that `against` names. `timed` is the change in speed that paired
# timings found, or "unconfirmed" if there are none.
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
    "first_step",
    "peak_bytes",
    "against",
    "gain",
    "accuracy_change",
    "timed",
)


@dataclass(frozen=True)
class Board:
    """One machine's results on one track, with the faults and the changes in speed that were found in them."""

    machine: str
    history: History
    """Its stacks include the releases in between that were not measured."""
    newer: list[str]
    """The releases after the last one that was measured."""
    faults: list[Fault]
    faster: dict[tuple[str, str], FasterButWrong]
    """The results that are faster but wrong, by case and stack. Some may be unconfirmed."""
    shifts: list[ConfirmedSpeedChange]
    speeds: Speeds
    """The machine's paired timings, on all its tracks."""
    table: pd.DataFrame
    """A row for every case on every stack, in order."""
    commits: dict[str, Commit]
    """The Keras commit of each stack that is not a release."""
    bisections: list[Bisection]
    """The bisections that identified a single commit."""
    complete: bool
    """Whether the history lists every stack of the track between its first and its last, as it does for releases."""

    @property
    def track(self) -> str:
        return self.history.track

    @property
    def is_current(self) -> bool:
        """Whether the board is known to include the newest stack of its track."""
        return self.complete and not self.newer

    def label(self, stack: str) -> str:
        return label(stack, self.track)

    def follows(self, before: str, stack: str) -> bool:
        """Whether `stack` comes directly after `before`, with no release or commit between them."""
        if self.complete:
            return self.history.stacks.index(before) + 1 == self.history.stacks.index(stack)
        old, new = self.commits.get(before), self.commits.get(stack)
        return bool(old and new and not (old.approximate or new.approximate) and new.parent == old.hash)

    def culprit(
        self, before: str, stack: str, cases: Collection[str], kinds: Collection[str], change: str = ""
    ) -> Commit | None:
        """The commit between two stacks that introduced or fixed a finding, or None if it is not known.

        If the stacks are consecutive commits, it is the later one. Otherwise it comes from a bisection of one of
        `cases` and `kinds`. `change` restricts those to "introduced" or "fixed".
        """
        if stack in self.commits and self.follows(before, stack):
            return self.commits[stack]
        for bisection in self.bisections:
            stages = ((each.before, each.after) for each in bisection.narrowings)
            within = any(order(before) <= order(old) and order(new) <= order(stack) for old, new in stages)
            if within and bisection.case in cases and bisection.kind in kinds and change in ("", bisection.change):
                return bisection.commit
        return None


def boards(
    machine: str, stack_results: Sequence[StackResults], bisections: Sequence[Bisection], releases: dict[str, list[str]]
) -> Iterator[Board]:
    """Yields a machine's board for each track. `releases` holds the names of the catalogue's releases, by track."""
    speeds = {key: speed for each in stack_results for key, speed in each.speeds.items()}
    commits = {info.name: info.keras_commit for each in stack_results for info in each.installs if info.keras_commit}
    commit_bisections = [each for each in bisections if each.commit and each.first_bad == each.commit.hash]
    for measured in histories(outcome for each in stack_results for outcome in each.outcomes):
        first, last = order(measured.stacks[0]), order(measured.stacks[-1])
        track_releases = releases.get(measured.track, [])
        between = (name for name in track_releases if first < order(name) < last)
        history = replace(measured, stacks=sorted({*measured.stacks, *between}, key=order))
        faster: dict[tuple[str, str], FasterButWrong] = {}
        rows, shifts = [], []
        for case, cells in history.cases.items():
            pace_by_stack = {
                each.outcome.stack: each for each in speed_history((cell.outcome for cell in cells.values()), speeds)
            }
            for stack in history.stacks:
                if cell := cells.get(stack):
                    pace = pace_by_stack.get(stack) or SpeedOnStack(cell.outcome, None, None, None, None)
                    if found := faster_but_wrong(cell.outcome, pace.rivals):
                        faster[case, stack] = found
                    shifts += (case_shifts := pace.shifts)
                    rows.append(_row(cell, pace, found, case_shifts))
                else:
                    rows.append((case, stack, NOT_MEASURED, "", False, False, "", False))
        table = pd.DataFrame([row + (math.nan,) * (len(_COLUMNS) - len(row)) for row in rows], columns=_COLUMNS)
        newer = [name for name in track_releases if order(name) > last]
        yield Board(
            machine,
            history,
            newer,
            faults(history),
            faster,
            shifts,
            speeds,
            table,
            commits,
            commit_bisections,
            bool(track_releases),
        )


def _row(
    cell: Cell, pace: SpeedOnStack, faster: FasterButWrong | None, shifts: list[ConfirmedSpeedChange]
) -> tuple[object, ...]:
    """The table row of one measured cell, in the order of `_COLUMNS`.

    It ends early if there is nothing to compare with.
    """
    outcome = cell.outcome
    scores, reference, batch = outcome.scores, outcome.reference_scores, outcome.batch_size or math.nan
    shortest, longest = step_time_interval(scores.step_seconds, scores.block_seconds)
    against: tuple[object, ...] = ()
    if rival := SpeedBaseline(faster.than, faster.scores, faster.speed) if faster else pace.right or pace.before:
        timed = str(rival.speed.change) if rival.speed.pairs else "unconfirmed"
        against = rival.name, 1 / rival.speed.ratio, scores.accuracy - rival.scores.accuracy, timed
    events = "; ".join([*_events(cell), *(each.text for each in shifts)])
    return (
        *(outcome.case, outcome.stack, str(cell.judgement.verdict), outcome.version, cell.outdated),
        *(cell.changed is not None, events, bool(faster and faster.confirmed), outcome.own_file),
        *(batch / scores.step_seconds, batch / longest, batch / shortest, batch / reference.step_seconds),
        *(
            scores.loss,
            reference.loss,
            scores.accuracy,
            reference.accuracy,
            scores.first_step_seconds,
            scores.peak_bytes,
        ),
        *against,
    )


def _events(cell: Cell) -> Iterator[str]:
    """Describes how a cell's verdict, findings and one-device results have changed since the previous stack."""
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
