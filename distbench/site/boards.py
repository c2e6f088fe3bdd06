"""A board is one machine's history on one track. Timings are compared only within a board."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from distbench.core.schema import Bisection, Commit
from distbench.core.stack_names import label, order
from distbench.judge.faster import FasterButWrong, Rival, faster_but_wrong
from distbench.judge.faults import Fault, faults
from distbench.judge.history import Cell, History, histories
from distbench.judge.pace import Pace, Shift, Speeds, paces
from distbench.judge.speed import step_time_interval
from distbench.judge.upgrade import Change, change_between
from distbench.site.looks import NOT_MEASURED
from distbench.site.records import Measured

# The table's columns. `gain` and `accuracy_change` are against the stack or device that `against` names.
# `timed` is what pairs say of that gain, or "unconfirmed" without any.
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
    machine: str
    history: History
    """Its stacks include the releases in between that were not measured."""
    newer: list[str]
    """Releases after the last that was measured."""
    faults: list[Fault]
    faster: dict[tuple[str, str], FasterButWrong]
    """By case and stack. Some may be unconfirmed."""
    shifts: list[Shift]
    speeds: Speeds
    """The machine's, on all its tracks."""
    table: pd.DataFrame
    """A row for every case on every stack, in order."""
    commits: dict[str, Commit]
    """Keras's, by stack, where it is no release."""
    bisections: list[Bisection]
    """Those that came down to one commit."""
    complete: bool
    """Whether its stacks are all that the track has between its ends, as for releases."""

    @property
    def track(self) -> str:
        return self.history.track

    @property
    def is_current(self) -> bool:
        """Whether it is known to reach the newest that its track has."""
        return self.complete and not self.newer

    def label(self, stack: str) -> str:
        return label(stack, self.track)

    def follows(self, before: str, stack: str) -> bool:
        """Whether nothing at all lies between them."""
        if self.complete:
            return self.history.stacks.index(before) + 1 == self.history.stacks.index(stack)
        old, new = self.commits.get(before), self.commits.get(stack)
        return bool(old and new and not (old.approximate or new.approximate) and new.parent == old.hash)

    def culprit(
        self, before: str, stack: str, cases: Collection[str], kinds: Collection[str], change: str = ""
    ) -> Commit | None:
        """The commit between two stacks that brought or ended a finding of one of these kinds, in one of the cases."""
        if stack in self.commits and self.follows(before, stack):
            return self.commits[stack]
        for found in self.bisections:
            stages = ((each.before, each.after) for each in found.narrowings)
            within = any(order(before) <= order(old) and order(new) <= order(stack) for old, new in stages)
            if within and found.case in cases and found.kind in kinds and change in ("", found.change):
                return found.commit
        return None


def boards(
    machine: str, read: Sequence[Measured], bisections: Sequence[Bisection], releases: dict[str, list[str]]
) -> Iterator[Board]:
    """`releases` are the catalogue's, by track."""
    speeds = {key: speed for each in read for key, speed in each.speeds.items()}
    commits = {info.name: info.keras_commit for each in read for info in each.installs if info.keras_commit}
    named = [each for each in bisections if each.commit and each.first_bad == each.commit.hash]
    for measured in histories(outcome for each in read for outcome in each.outcomes):
        first, last = order(measured.stacks[0]), order(measured.stacks[-1])
        known = releases.get(measured.track, [])
        between = (name for name in known if first < order(name) < last)
        history = replace(measured, stacks=sorted({*measured.stacks, *between}, key=order))
        faster: dict[tuple[str, str], FasterButWrong] = {}
        rows, shifts = [], []
        for case, cells in history.cases.items():
            along = {each.outcome.stack: each for each in paces((cell.outcome for cell in cells.values()), speeds)}
            for stack in history.stacks:
                if cell := cells.get(stack):
                    pace = along.get(stack) or Pace(cell.outcome, None, None, None, None)
                    if found := faster_but_wrong(cell.outcome, pace.rivals):
                        faster[case, stack] = found
                    shifts += (own := pace.shifts)
                    rows.append(_row(cell, pace, found, own))
                else:
                    rows.append((case, stack, NOT_MEASURED, "", False, False, "", False))
        table = pd.DataFrame([row + (math.nan,) * (len(_COLUMNS) - len(row)) for row in rows], columns=_COLUMNS)
        newer = [name for name in known if order(name) > last]
        yield Board(
            machine, history, newer, faults(history), faster, shifts, speeds, table, commits, named, bool(known)
        )


def _row(cell: Cell, pace: Pace, faster: FasterButWrong | None, shifts: list[Shift]) -> tuple[object, ...]:
    outcome = cell.outcome
    ours, theirs, batch = outcome.scores, outcome.reference_scores, outcome.batch_size or math.nan
    shortest, longest = step_time_interval(ours.step_seconds, ours.block_seconds)
    against: tuple[object, ...] = ()
    if rival := Rival(faster.than, faster.scores, faster.speed) if faster else pace.right or pace.before:
        timed = str(rival.speed.change) if rival.speed.pairs else "unconfirmed"
        against = rival.name, 1 / rival.speed.ratio, ours.accuracy - rival.scores.accuracy, timed
    events = "; ".join([*_events(cell), *(each.text for each in shifts)])
    return (
        *(outcome.case, outcome.stack, str(cell.judgement.verdict), outcome.version, cell.outdated),
        *(cell.changed is not None, events, bool(faster and faster.confirmed), outcome.own_file),
        *(batch / ours.step_seconds, batch / longest, batch / shortest, batch / theirs.step_seconds),
        *(ours.loss, theirs.loss, ours.accuracy, theirs.accuracy, ours.first_step_seconds, ours.peak_bytes),
        *against,
    )


def _events(cell: Cell) -> Iterator[str]:
    """What is new in fidelity since the stack before."""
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
