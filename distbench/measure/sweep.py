"""Measures a suite over a range of stacks, into the store."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from distbench.errors import DistbenchError, StackError, WorkloadError
from distbench.measure import TIMING_SECONDS
from distbench.measure.confirm import Confirmer
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.progress import Progress
from distbench.measure.suite import Case, Selection, Suite
from distbench.measure.workers import Workers
from distbench.records.store import Store
from distbench.stacks.finder import Finder
from distbench.stacks.names import Stack


@dataclass(frozen=True)
class Swept:
    """A stack that is done with. `cases` are all the suite's, selected or not."""

    stack: Stack
    cases: list[Case]
    error: StackError | None = None


class Sweep:
    def __init__(self, finder: Finder, suite: Suite, store: Store, log: Path, progress: Progress) -> None:
        self._suite = suite
        self._store = store
        self._progress = progress
        self._finder = finder
        self._workers = Workers(finder, suite.requires(), log, progress)  # a file that is not Python fails here

    def run(self, stacks_text: str, selection: Selection, *, force: bool, seconds: float | None) -> Iterator[Swept]:
        """Each record is stored as soon as it is measured. A stack that fails to install does not stop the rest.

        `seconds` is what timing may spend on each stack. Given, it also goes to what earlier runs left unsettled.
        """
        stacks = self._finder.select(stacks_text)
        for line in self._finder.resolved:
            self._progress.say(line)
        with contextlib.closing(self._workers):
            cases = discover(self._suite, self._workers, stacks, self._progress)
            selected = self._select(selection, cases)
            work = {stack: [case for case in selected if force or not self._has(stack, case)] for stack in stacks}
            count = sum(map(len, work.values()))
            if done := len(stacks) * len(selected) - count:
                self._progress.say(f"{done} already measured, {count} to go")
            self._progress.expect(count)
            confirmer = Confirmer(self._workers, self._store, selected, {each.name for each in stacks}, self._progress)
            if force:
                confirmer.forget()
            top_up, seconds = seconds is not None, TIMING_SECONDS if seconds is None else seconds
            for index, (stack, missing) in enumerate(work.items()):
                try:
                    if missing:
                        self._train(stack, missing, next((each for each in stacks[index + 1 :] if work[each]), None))
                    confirmer.time_stack(stack.name, seconds, top_up=top_up)
                except StackError as error:
                    yield Swept(stack, cases, error)
                else:
                    yield Swept(stack, cases)
            confirmer.confirm_rest(seconds, top_up=top_up)

    def _select(self, selection: Selection, cases: list[Case]) -> list[Case]:
        left_out = selection.left_out(cases)
        if unmatched := selection.unmatched(cases):
            known = left_out or f"The cases are {', '.join(case.name for case in cases)}"
            raise WorkloadError(f"no case matches {unmatched[0]!r}. {known}")
        if left_out:
            self._progress.say(left_out)
        return selection.of(cases)

    def _has(self, stack: Stack, case: Case) -> bool:
        return self._store.get(stack.name, case.workload, case.strategy, case.version) is not None

    def _train(self, stack: Stack, cases: list[Case], following: Stack | None) -> None:
        worker = self._workers.get(stack.name)
        if following:
            self._workers.prepare(following.name)
        self._progress.begin(f"training on {stack.name}")
        for _, _, record in measure_fidelity([(worker, case) for case in cases]):
            self._progress.finish(self._store.put(record))


def discover(suite: Suite, workers: Workers, stacks: list[Stack], progress: Progress) -> list[Case]:
    """A workload may need a later Keras than the range's first. Where it does not load, its cases crash."""
    progress.begin("loading the workloads")
    try:
        cases = suite.cases(workers.get(stacks[0].name))
    except DistbenchError:
        if len(stacks) == 1:
            raise
        cases = suite.cases(workers.get(stacks[-1].name))
    if not cases:
        raise WorkloadError("the benchmark folder has no subclass of distbench.Workload")
    return cases
