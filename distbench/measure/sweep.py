"""Measures a plan and stores the results, either all in this process or one part at a time, as a cluster's jobs do."""

from collections.abc import Iterator

from distbench.core.errors import StackError
from distbench.core.stack_names import Stack
from distbench.measure import TIMING_SECONDS
from distbench.measure.carrying.carrier import Carrier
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

    Each record is stored as soon as it is measured, and what is stored is not measured again. With a `carrier`, neither
    is a case that a stack cannot change, unless the plan forces that.
    """

    def __init__(
        self,
        plan: Plan,
        cases: list[Case],
        servers: ServerPool,
        store: Store,
        progress: Progress,
        carrier: Carrier | None = None,
    ) -> None:
        self._carrier = None if plan.request.force else carrier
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

        A stack that fails to install does not stop the rest. A commit that only carries results is neither timed nor
        yielded, unless it is an end of the range or comes just before one that was measured.
        """
        stacks, work = self._plan.stacks, self._plan.announce(self._store, self._progress)
        passed_over: Stack | None = None
        for index, stack in enumerate(stacks):
            try:
                self.train(stack, next((each for each in stacks[index + 1 :] if work[each]), None))
            except StackError as error:
                yield stack, str(error)
                continue
            is_measured = stack.name in self._store.measured_stacks()
            if self._carrier and stack.source and not (is_measured or index in (0, len(stacks) - 1)):
                passed_over = stack
                continue
            if passed_over and self._was_trained(stack):
                yield self._finish(passed_over)
            passed_over = None
            yield self._finish(stack)
        if self._plan.request.timing:
            self.timer.confirm_rest()

    def _was_trained(self, stack: Stack) -> bool:
        """Whether a case was trained on the stack itself, and so may differ from the stack before it."""
        records = (self._store.own_record_of(case, stack.name) for case in self._cases)
        return any(record and not record.carried for record in records)

    def _finish(self, stack: Stack) -> StackOutcome:
        if stack.name not in self._store.stacks():
            self._store.carried.add_to_list(stack.name)
        try:
            if self._plan.request.timing:
                self.timer.time_stack(stack.name)
        except StackError as error:
            return stack, str(error)
        return stack, None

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
        if self._carrier:
            self._progress.begin(f"comparing {stack.name} with its neighbours")
            missing = self._carrier.carry(
                stack, missing, listed=not stack.source, on_stored=lambda cases: self._report_carried(stack, cases)
            )
            if not missing:
                return
        server = self._carrier.server_for(stack, missing) if self._carrier else self._servers.get(stack.name)
        if following and not (self._carrier and following.source):  # a commit may need no installing
            self._servers.prepare(following.name)
        self._progress.begin(f"training on {stack.name}")
        for _, _, record in measure_fidelity([(server, case) for case in missing]):
            self._progress.finish(self._store.put(record))

    def _report_carried(self, stack: Stack, cases: list[Case]) -> None:
        self._progress.carry([each for case in cases if (each := self._store.record_of(case, stack.name))])
