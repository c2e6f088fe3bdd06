"""Sets the backends side by side, for each release of Keras that was measured on more than one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from distbench.core.findings import Verdict
from distbench.core.stack_names import label
from distbench.judge.backends import DEFAULT_BACKEND, keras_stack, keras_track
from distbench.judge.history import Cell, History
from distbench.judge.outcome import Outcome
from distbench.judge.speed import Speed
from distbench.judge.table import VerdictTable


@dataclass(frozen=True)
class Row:
    """One case on both backends. Each pair has the default backend first."""

    case: str
    cells: tuple[Cell, Cell]
    timed: tuple[Outcome, Outcome] | None
    """The outcomes on one machine that timed both, since the timings of two machines cannot be compared."""
    speed: Speed | None
    """The other backend's step time divided by the default's, if that machine timed them in pairs."""
    change: str | None
    """How the results on one device differ."""

    @property
    def step_seconds(self) -> list[float]:
        """Each side's step time: from the pairs if there are any, so that the two agree with their ratio."""
        if self.speed:
            return [self.speed.old_seconds, self.speed.old_seconds * self.speed.ratio]
        return [each.scores.step_seconds for each in self.timed or ()]

    @property
    def differs(self) -> bool:
        return bool(self.change) or self.cells[0].judgement.verdict is not self.cells[1].judgement.verdict


@dataclass(frozen=True)
class SideBySide:
    """One release of Keras on the default backend and on another."""

    release: str
    stacks: tuple[str, str]
    rows: list[Row]
    """The cases that ran on both."""

    def counts(self, side: int) -> list[tuple[Verdict, int]]:
        return Counter(each.cells[side].judgement.verdict for each in self.rows).most_common()

    @property
    def telling_rows(self) -> list[Row]:
        """The rows in which the backends differ, followed by the others that were timed on both."""
        return sorted((each for each in self.rows if each.differs or each.timed), key=lambda each: not each.differs)

    @property
    def ratios(self) -> list[float]:
        return sorted(each.speed.ratio for each in self.rows if each.speed)


def side_by_side(table: VerdictTable) -> list[SideBySide]:
    """The releases that have a case in common on two backends, newest first."""
    on_keras = {each.backend: each for each in table.histories if each.track == keras_track(each.backend)}
    default = on_keras.pop(DEFAULT_BACKEND, None)
    found = []
    for history in on_keras.values() if default else ():
        for stack in reversed(history.stacks):
            release = label(stack, history.track)
            stacks = keras_stack(release, DEFAULT_BACKEND), stack
            if default and (rows := list(_rows(table, default, history, stacks))):
                found.append(SideBySide(release, stacks, rows))
    return found


def _rows(table: VerdictTable, default: History, other: History, stacks: tuple[str, str]) -> Iterator[Row]:
    for case, cells in other.cases.items():
        old, new = default.cases.get(case, {}).get(stacks[0]), cells.get(stacks[1])
        if not (old and new) or Verdict.SKIPPED in (old.judgement.verdict, new.judgement.verdict):
            continue
        if table.common_version(new.outcome.version) != old.outcome.version:
            continue
        on_one_machine = [(one, each) for each in new.outcomes if (one := old.on(each.machine))]
        timed = next((pair for pair in on_one_machine if pair[0].timed and pair[1].timed), None)
        speed = table.speeds[timed[1].machine].get((case, timed[1].version, *stacks)) if timed else None
        before, after = on_one_machine[0] if on_one_machine else (old.outcome, new.outcome)
        change = other.differences[after.workload].between(before.fingerprint, after.fingerprint)
        yield Row(case, (old, new), timed, speed, change)
