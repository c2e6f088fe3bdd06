"""Measures a plan as three rounds of Slurm jobs.

The first trains on each stack, the second times each stack against the one before it, and the third times the
comparisons that only the whole history calls for.
"""

import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from distbench.cluster.slurm.queue import Queue
from distbench.cluster.slurm.resources import Resources
from distbench.cluster.slurm.task import RunContext, Step, Task
from distbench.core.errors import ClusterError, StackError
from distbench.core.stack_names import Stack
from distbench.core.strategies import parse_strategy
from distbench.measure.plan import Plan
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.measure.sweep import StackOutcome, Sweep
from distbench.project.cases import Case
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import install
from distbench.store.store import Store
from distbench.system.cache import cache_dir
from distbench.system.files import refresh_nfs_listing


class SlurmSweep:
    """The counterpart of `Sweep` that submits the work to Slurm. The jobs write to the store themselves."""

    def __init__(
        self, plan: Plan, finder: Finder, suite: Suite, servers: ServerPool, store: Store, progress: Progress
    ) -> None:
        self._plan, self._finder, self._suite = plan, finder, suite
        self._servers, self._store, self._progress = servers, store, progress
        self._errors: dict[Stack | None, str] = {}
        self._untrained: dict[Stack, list[Case]] = {}

    def run(self, resources: Resources) -> Iterator[StackOutcome]:
        """Runs all rounds, and then yields each stack with its error, if it had one."""
        plan, machine = self._plan, self._store.folder.parent
        self._untrained = plan.announce(self._store, self._progress)
        by_nodes: dict[int, list[Case]] = defaultdict(list)
        for case in plan.selected:
            by_nodes[min(parse_strategy(case.strategy).workers, resources.max_nodes or 1)].append(case)
        folder = _new_folder()
        context = RunContext(
            plan,
            self._finder,
            self._suite,
            machine.parent.resolve(),
            machine.name,
            folder,
            os.urandom(32),
            resources.variables,
        )
        queue = Queue(folder, resources, self._progress)
        steps: list[Step] = ["train", "time", "confirm"] if plan.request.timing else ["train"]
        with queue.cancelling():
            for step in steps:
                tasks = [
                    Task(context, step, stack, cases, nodes)
                    for nodes, cases in by_nodes.items()
                    for stack in self._stacks_with_work(step, cases)
                    if self._try_install(stack)
                ]
                for task, report in queue.run(tasks, self._show_new_records):
                    for line in report.lines:
                        self._progress.say(line)
                    if report.error:
                        self._errors[task.stack] = f"{task} failed: {report.error}"
                refresh_nfs_listing(machine.parent)
                self._show_new_records()
        self._progress.say(f"The jobs' logs are in {folder}")
        yield from ((stack, self._errors.get(stack)) for stack in plan.stacks)
        if None in self._errors:
            raise ClusterError(self._errors[None])

    def _stacks_with_work(self, step: Step, cases: list[Case]) -> list[Stack | None]:
        """The stacks for which this step still has work, so that no job is queued for what is already done.

        None stands for the "confirm" step's one task. The stacks that a timing job will need are installed here too.
        """
        stacks = [stack for stack in self._plan.stacks if stack not in self._errors]
        if step == "train":
            return [stack for stack in stacks if not set(cases).isdisjoint(self._untrained[stack])]
        sweep = Sweep(self._plan, cases, self._servers, self._store, self._progress)
        due: dict[Stack | None, set[str]] = (
            {stack: sweep.timer.stacks_to_time(stack.name) for stack in stacks}
            if step == "time"
            else {None: sweep.stacks_left_to_confirm()}
        )
        for name in set().union(*due.values()):  # The other side of a comparison may lie outside the range.
            with contextlib.suppress(StackError):  # The job that needs the stack reports the error.
                self._try_install(self._finder.find(name))
        return [stack for stack, names in due.items() if names]

    def _try_install(self, stack: Stack | None) -> bool:
        """Installs a stack, and returns whether it is still free of errors.

        This is done on the submitting machine, since a cluster's nodes often cannot reach the package index.
        """
        try:
            if stack and stack not in self._errors:
                install(stack, self._finder.lock(stack), self._suite.requires(), self._progress.say)
        except StackError as error:
            self._errors[stack] = str(error)
        return stack not in self._errors

    def _show_new_records(self) -> None:
        """Reports the records that the jobs have stored since the last call."""
        for stack, cases in self._untrained.items():
            self._untrained[stack] = self._plan.missing(self._store, stack, cases)
            for case in cases:
                if case not in self._untrained[stack] and (record := self._store.record_of(case, stack.name)):
                    self._progress.finish(record)


def _new_folder() -> Path:
    """Creates the folder for a run's jobs. Only its owner can read it, since it holds the nodes' authentication key."""
    (cache_dir() / "slurm").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=cache_dir() / "slurm"))
