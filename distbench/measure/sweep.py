"""Measures a plan and stores the results, either all in this process or one part at a time, as a cluster's jobs do."""

from collections.abc import Iterator

from distbench.core.errors import StackError
from distbench.core.stack_names import Stack
from distbench.measure import TIMING_SECONDS
from distbench.measure.confirm import SweepTimer
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.plan import Plan
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case
from distbench.store.store import Store

StackOutcome = tuple[Stack, str | None]
"""A stack that the sweep has finished with, and the reason why it could not be measured, or None if it was."""


class Sweep:
    """Measures some cases on all the stacks of a plan.

    Each record is stored as soon as it is measured, and what is stored is not measured again.
    """

    def __init__(self, plan: Plan, cases: list[Case], servers: ServerPool, store: Store, progress: Progress) -> None:
        self._plan, self._cases, self._servers, self._store, self._progress = plan, cases, servers, store, progress
        names = {stack.name for stack in plan.stacks}
        self.timer = SweepTimer(
            servers,
            store,
            cases,
            names,
            progress,
            seconds=TIMING_SECONDS if plan.request.seconds is None else plan.request.seconds,
            resume_unsettled=plan.request.seconds is not None,
            since=plan.since,
            cases_in_all_shards=plan.in_all_shards,
        )

    def run(self) -> Iterator[StackOutcome]:
        """Trains and times one stack after another, and yields each when it is done.

        A stack that fails to install does not stop the rest.
        """
        stacks, work = self._plan.stacks, self._plan.announce(self._store, self._progress)
        for index, stack in enumerate(stacks):
            try:
                self.train(stack, next((each for each in stacks[index + 1 :] if work[each]), None))
                if self._plan.request.timing:
                    self.timer.time_stack(stack.name)
            except StackError as error:
                yield stack, str(error)
            else:
                yield stack, None
        if self._plan.request.timing:
            self.timer.confirm_rest()

    def confirm_rest(self) -> None:
        """Times the comparisons that only the whole history calls for, after other jobs have timed each stack."""
        self._mark_all_timed()
        self.timer.confirm_rest()

    def stacks_left_to_confirm(self) -> set[str]:
        """The names of the stacks that `confirm_rest` would run."""
        self._mark_all_timed()
        return self.timer.stacks_to_time(None)

    def _mark_all_timed(self) -> None:
        for stack in self._plan.stacks:
            self.timer.mark_timed(stack.name)

    def train(self, stack: Stack, following: Stack | None = None) -> None:
        """Trains the cases that are missing on `stack`, while `following` is prepared in the background."""
        if not (missing := self._plan.missing(self._store, stack, self._cases)):
            return
        server = self._servers.get(stack.name)
        if following:
            self._servers.prepare(following.name)
        self._progress.begin(f"training on {stack.name}")
        for _, _, record in measure_fidelity([(server, case) for case in missing]):
            self._progress.finish(self._store.put(record))
