"""Gives two stacks the same batches where a workload's input is drawn at random, since each would draw its own."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from distbench.core.schema import Record
from distbench.judge.outcome import outcome
from distbench.judge.upgrade import compare
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.job_runner import Alteration, JobRunner
from distbench.measure.timing import BothSides, CaseOnStack
from distbench.runtime.tasks import DrawData, DrawnData
from distbench.system.scratch import scratch_folder


def may_have_had_other_batches(old: Record, new: Record) -> bool:
    """A record has no digest of the validation data, so any change on one device could come from that."""
    if not (old.exact and new.exact):
        return False
    other_data = old.exact.reference.data_digest != new.exact.reference.data_digest
    return other_data or bool(compare(outcome(old), outcome(new)).reference_change)


def train_on_the_same_batches(cases: Sequence[BothSides]) -> list[tuple[Record, Record]]:
    """Measures one workload's cases on both stacks, with the batches that the old stack has drawn.

    The list is empty unless chance made the stacks' batches differ. Input that a release computes differently is a
    change like any other.
    """
    with scratch_folder() as folder:
        drawn = [_draw_data(side, folder / name) for side, name in zip(cases[0], ("old", "new"), strict=True)]
        if not (drawn[0] and drawn[1] and _differ_by_chance(drawn[0], drawn[1])):
            return []
        work = [(side.server, side.case) for sides in cases for side in sides]
        trained = measure_fidelity(work, Alteration(data=folder / "old"))
        found = {CaseOnStack(server, case): record for server, case, record in trained}
    return [(found[old], found[new]) for old, new in cases]


def _draw_data(side: CaseOnStack, path: Path) -> DrawnData | None:
    with contextlib.closing(JobRunner(side.server, side.case)) as jobs:
        return jobs.ask(DrawData(path)).value


def _differ_by_chance(old: DrawnData, new: DrawnData) -> bool:
    is_random = old.is_random or new.is_random or old.next_numbers != new.next_numbers
    return old.digest != new.digest and (is_random or old.digest_in_any_order == new.digest_in_any_order)
