"""The code that runs inside a Slurm job, once on each of its nodes."""

import contextlib
import os
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import submitit

from distbench.asv.files import MACHINE_FILE, write_asv
from distbench.asv.project import machine_facts
from distbench.cluster.launch import CONNECT_SECONDS, Launch, NodeLost, free_port
from distbench.cluster.roles import as_chief, serve_chief
from distbench.cluster.slurm.commands import address_of
from distbench.core.errors import ClusterError, DistbenchError
from distbench.core.schema import Record
from distbench.core.stack_names import Stack
from distbench.measure.plan import Plan
from distbench.measure.sweep import Sweep
from distbench.project.cases import Case
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import cache_in_use
from distbench.store.hardware import claim
from distbench.store.store import Store
from distbench.system.files import write_atomically
from distbench.system.machine import hardware

Step = Literal["train", "time", "confirm"]


@dataclass(frozen=True)
class RunContext:
    """What all the jobs of a run have in common. Its folders must be on a disk that every node has."""

    plan: Plan
    finder: Finder
    suite: Suite
    results: Path
    machine: str
    folder: Path
    key: bytes
    variables: dict[str, str]


@dataclass(frozen=True)
class Report:
    """What a job returns to the command that submitted it: messages for the user, and an error if it had one."""

    lines: list[str]
    error: str | None = None
    """An error that would happen again, so the task is not retried."""


class _JobProgress:
    """Prints a job's progress to its log, and keeps the messages that belong in its report."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, text: str) -> None:
        self.lines.append(text)
        print(text)

    def expect(self, count: int) -> None:
        pass

    def begin(self, text: str) -> None:
        print(text)

    def finish(self, record: Record) -> None:
        print(f"stored {record.case}")
        if any(each.was_killed for each in record.failures):
            self.say(
                f"{record.case} on {record.stack.name} was killed. If that was the job's limit on memory, "
                "run it again with --force and --sbatch mem=SIZE"
            )

    def carry(self, records: Sequence[Record]) -> None:
        print(f"carried {len(records)} results")


@dataclass(frozen=True)
class Task:
    """One job's work: one step for these cases on one stack. submitit pickles it, and calls it on each node."""

    context: RunContext
    step: Step
    stack: Stack | None
    """None for "confirm", which is about the whole history."""
    cases: list[Case]
    nodes: int

    def __str__(self) -> str:
        activity = {"train": "training on", "time": "timing", "confirm": "timing across"}[self.step]
        on_nodes = f" on {self.nodes} nodes" if self.nodes > 1 else ""
        return f"{activity} {self.stack.name if self.stack else 'the range'}" + on_nodes

    def __call__(self) -> Report:
        # submitit ignores SIGTERM. If this process outlived its trainings, it would store their deaths as results.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        job, context, progress = submitit.JobEnvironment(), self.context, _JobProgress()
        os.environ.update(context.variables)
        log = context.folder / f"{job.job_id}_{job.global_rank}_stack.log"
        try:
            with cache_in_use():
                launch = self._exchange_addresses(job) if job.num_tasks > 1 else None
                if launch and launch.rank:
                    with contextlib.suppress(NodeLost):  # The chief reports the problem.
                        serve_chief(launch, context.finder, context.suite, log, progress)
                else:
                    self._lead(launch, log, progress)
        except NodeLost:
            raise
        except (DistbenchError, OSError) as error:
            return Report(progress.lines, str(error))
        return Report(progress.lines)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Lets submitit requeue the task after preemption or its time limit. All of its state is in the store."""
        return submitit.helpers.DelayedSubmission(self)

    def _lead(self, launch: Launch | None, log: Path, progress: _JobProgress) -> None:
        """Does the step's work, as the chief of the job's nodes."""
        context = self.context
        with as_chief(launch, context.finder, context.suite, log, progress) as servers:
            progress.lines.clear()
            self._claim_machine(context.results / context.machine)
            sweep = Sweep(context.plan, self.cases, servers, Store(context.results, context.machine), progress)
            if self.stack is None:
                sweep.confirm_rest()
            elif self.step == "train":
                sweep.train(self.stack)
            else:
                sweep.timer.time_stack(self.stack.name)

    def _claim_machine(self, folder: Path) -> None:
        """Claims the machine's results folder for this node's hardware, and raises if other hardware has it."""
        if not (owner := claim(folder, hardware())).fits(hardware()):
            raise ClusterError(
                f"the node {os.environ.get('SLURMD_NODENAME')} ({hardware()}) has other hardware than {folder.name} "
                f"({owner}); keep to one kind with --sbatch constraint=FEATURE, or give another --machine"
            )
        if not (folder / MACHINE_FILE).exists():
            write_asv(folder / MACHINE_FILE, machine_facts(folder.name))

    def _exchange_addresses(self, job: submitit.JobEnvironment) -> Launch:
        """Writes this node's address into the shared folder, and waits until all the job's nodes have done so."""
        folder = self.context.folder / f"{job.job_id}_nodes_{os.environ.get('SLURM_RESTART_COUNT', 0)}"
        host = address_of(os.environ["SLURMD_NODENAME"])
        write_atomically(folder / str(job.global_rank), f"{host} {free_port(host)}")
        names, deadline = [str(rank) for rank in range(job.num_tasks)], time.monotonic() + CONNECT_SECONDS
        while not {path.name for path in folder.iterdir()}.issuperset(names):
            if time.monotonic() > deadline:
                raise NodeLost(f"not every node has reached {folder}")
            time.sleep(0.2)
        addresses = ((folder / name).read_text().split() for name in names)
        return Launch(tuple((host, int(port)) for host, port in addresses), job.global_rank, self.context.key)
