"""A plan as three rounds of jobs: train on each stack, time each against the one before, then across the range."""

import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from distbench.cluster.slurm.queue import Queue
from distbench.cluster.slurm.resources import Resources
from distbench.cluster.slurm.task import Shared, Step, Task
from distbench.core.errors import ClusterError, StackError
from distbench.core.stack_names import Stack
from distbench.core.strategies import parse_strategy
from distbench.measure.plan import Plan
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.measure.sweep import Sweep, Swept
from distbench.project.cases import Case
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import install
from distbench.store.store import Store
from distbench.system.cache import cache_dir
from distbench.system.files import refresh_nfs_listing


class SlurmSweep:
    def __init__(
        self, plan: Plan, finder: Finder, suite: Suite, servers: ServerPool, store: Store, progress: Progress
    ) -> None:
        self._plan, self._finder, self._suite = plan, finder, suite
        self._servers, self._store, self._progress = servers, store, progress
        self._errors: dict[Stack | None, str] = {}
        self._untrained: dict[Stack, list[Case]] = {}

    def run(self, resources: Resources) -> Iterator[Swept]:
        plan, machine = self._plan, self._store.folder.parent
        self._untrained = plan.announce(self._store, self._progress)
        by_nodes: dict[int, list[Case]] = defaultdict(list)
        for case in plan.selected:
            by_nodes[min(parse_strategy(case.strategy).workers, resources.most_nodes or 1)].append(case)
        folder = _new_folder()
        shared = Shared(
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
                    Task(shared, step, stack, cases, nodes)
                    for nodes, cases in by_nodes.items()
                    for stack in self._due(step, cases)
                    if self._is_installed(stack)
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

    def _due(self, step: Step, cases: list[Case]) -> list[Stack | None]:
        """Nothing is queued for what is already done."""
        stacks = [stack for stack in self._plan.stacks if stack not in self._errors]
        if step == "train":
            return [stack for stack in stacks if not set(cases).isdisjoint(self._untrained[stack])]
        sweep = Sweep(self._plan, cases, self._servers, self._store, self._progress)
        due: dict[Stack | None, set[str]] = (
            {stack: sweep.confirmer.owed(stack.name) for stack in stacks}
            if step == "time"
            else {None: sweep.owed_across()}
        )
        for name in set().union(*due.values()):  # the other side of a pair may lie outside the range
            with contextlib.suppress(StackError):  # its job says so
                self._is_installed(self._finder.find(name))
        return [stack for stack, names in due.items() if names]

    def _is_installed(self, stack: Stack | None) -> bool:
        """Here, since a cluster's nodes often cannot reach the index."""
        try:
            if stack and stack not in self._errors:
                install(stack, self._finder.lock(stack), self._suite.requires(), self._progress.say)
        except StackError as error:
            self._errors[stack] = str(error)
        return stack not in self._errors

    def _show_new_records(self) -> None:
        for stack, cases in self._untrained.items():
            self._untrained[stack] = self._plan.missing(self._store, stack, cases)
            for case in cases:
                if case not in self._untrained[stack] and (record := self._store.record_of(case, stack.name)):
                    self._progress.finish(record)


def _new_folder() -> Path:
    """Only its owner can read it, and so the key by which a job's nodes know each other."""
    (cache_dir() / "slurm").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=cache_dir() / "slurm"))
