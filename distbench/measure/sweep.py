"""Measures a suite over a range of stacks, into the store."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from distbench.errors import DistbenchError, StackError, WorkloadError
from distbench.measure.cases import Measurer
from distbench.measure.progress import Progress
from distbench.measure.suite import Case, Selection, Suite
from distbench.measure.worker import Worker
from distbench.records.store import Store
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install
from distbench.stacks.names import Stack


@dataclass(frozen=True)
class Swept:
    """A stack that is done with. `cases` are all the suite's, selected or not."""

    stack: Stack
    cases: list[Case]
    error: StackError | None = None


class Sweep:
    def __init__(self, suite: Suite, store: Store, log: Path, progress: Progress) -> None:
        self._suite = suite
        self._store = store
        self._log = log
        self._progress = progress
        self._catalogue = Catalogue()
        self._measurer: Measurer | None = None

    def run(self, stacks_text: str, selection: Selection, *, force: bool) -> Iterator[Swept]:
        """Each record is stored as soon as it is measured. A stack that fails to install does not stop the rest."""
        self._suite.requires()  # a file that is not Python fails here, before any install
        stacks = self._catalogue.select(stacks_text)
        with contextlib.closing(self):
            cases = self._discover(stacks)
            left_out = selection.left_out(cases)
            if unmatched := selection.unmatched(cases):
                known = left_out or f"The cases are {', '.join(case.name for case in cases)}"
                raise WorkloadError(f"no case matches {unmatched[0]!r}. {known}")
            if left_out:
                self._progress.say(left_out)
            selected = selection.of(cases)
            work = {stack: [case for case in selected if force or not self._has(stack, case)] for stack in stacks}
            count = sum(map(len, work.values()))
            if done := len(stacks) * len(selected) - count:
                self._progress.say(f"{done} already measured, {count} to go")
            self._progress.expect(count)
            for stack, missing in work.items():
                try:
                    for case in missing:
                        self._progress.begin(f"{stack.name} {case.name}")
                        self._progress.finish(self._store.put(self._on(stack).measure(case)))
                except StackError as error:
                    yield Swept(stack, cases, error)
                else:
                    yield Swept(stack, cases)

    def close(self) -> None:
        if self._measurer:
            self._measurer.close()
        self._measurer = None

    def _has(self, stack: Stack, case: Case) -> bool:
        return self._store.get(stack.name, case.workload, case.strategy, case.version) is not None

    def _on(self, stack: Stack) -> Measurer:
        if self._measurer is None or self._measurer.worker.installed.stack != stack:
            self.close()
            installed = install(stack, self._catalogue.lock(stack), self._suite.requires(), self._progress.say)
            if note := installed.note():
                self._progress.say(note)
            self._measurer = Measurer(Worker(installed, self._log))
        return self._measurer

    def _discover(self, stacks: list[Stack]) -> list[Case]:
        """A workload may need a later Keras than the range's first. Where it does not load, its cases crash."""
        self._progress.begin("loading the workloads")
        try:
            cases = self._suite.cases(self._on(stacks[0]).worker)
        except DistbenchError:
            if len(stacks) == 1:
                raise
            cases = self._suite.cases(self._on(stacks[-1]).worker)
        if not cases:
            raise WorkloadError("the benchmark folder has no subclass of distbench.Workload")
        return cases
