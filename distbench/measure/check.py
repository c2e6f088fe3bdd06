"""Measures a suite afresh on two stacks, and judges the move from one to the other."""

import contextlib
from pathlib import Path

from distbench.errors import WorkloadError
from distbench.judge.outcome import outcome
from distbench.judge.speed import IDENTICAL, Speed, SpeedChange, compare_speed, step_time
from distbench.judge.upgrade import Upgrade, compare
from distbench.measure.cases import Measurer
from distbench.measure.progress import Progress
from distbench.measure.suite import Case, Selection, Suite
from distbench.measure.worker import Worker
from distbench.records.schema import Record
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install
from distbench.stacks.machine import fell_back_to_cpu

# A speed change is timed this many more times before it is believed, since the machine may have been busy.
CONFIRMATIONS = 2


def check(old: str, new: str, suite: Suite, selection: Selection, log: Path, progress: Progress) -> Upgrade:
    catalogue = Catalogue()
    extra = suite.requires()
    stacks = list(dict.fromkeys([catalogue.find(old), catalogue.find(new)]))  # one, if they are the same
    installs = [install(stack, catalogue.lock(stack), extra, progress.say) for stack in stacks]
    with contextlib.ExitStack() as cleanup:
        sides = [cleanup.enter_context(contextlib.closing(Measurer(Worker(each, log)))) for each in installs]
        progress.begin("loading the workloads")
        declared = [suite.cases(side.worker) for side in sides]
        if differing := sorted({case.name for case in declared[0]} ^ {case.name for case in declared[-1]}):
            raise WorkloadError(f"these cases exist on only one of the two stacks: {', '.join(differing)}")
        cases = selection.of(declared[0])
        progress.expect(len(cases) * len(sides))
        comparisons, on_cpu = [], []
        for case in cases:
            records = []
            for stack, side in zip(stacks, sides, strict=True):
                progress.begin(f"{stack.name} {case.name}")
                records.append(side.measure(case))
                progress.finish(records[-1])
            on_cpu += [case.name] * any(map(fell_back_to_cpu, records))
            speed = _speed(case, sides, records, progress)
            comparisons.append(compare(outcome(records[0]), outcome(records[-1]), speed))
    unmatched = selection.unmatched(declared[0])
    notes = [note for each in installs if (note := each.note())]
    if on_cpu:
        notes.append(f"For want of enough GPUs, these ran on the CPU (+gpu would skip them): {', '.join(on_cpu)}")
    if left_out := selection.left_out(declared[0]):
        notes.append(left_out)
    elif unmatched:
        notes.append(f"The cases are {', '.join(case.name for case in declared[0])}")
    return Upgrade(stacks[0].name, stacks[-1].name, comparisons, unmatched, notes)


def _speed(case: Case, sides: list[Measurer], records: list[Record], progress: Progress) -> Speed | None:
    if not (records[0].timing and records[-1].timing):
        return None
    if len(sides) == 1:
        return IDENTICAL
    pairs = [(step_time(records[0].timing), step_time(records[-1].timing))]
    for turn in range(CONFIRMATIONS):
        if compare_speed(pairs).change not in (SpeedChange.SLOWER, SpeedChange.FASTER):
            break
        progress.begin(f"timing {case.name} again")
        timings = {side: side.time(case) for side in (sides if turn % 2 else sides[::-1])}
        if (old := timings[sides[0]]) and (new := timings[sides[1]]):
            pairs.append((step_time(old), step_time(new)))
    return compare_speed(pairs)
