"""What runs inside a job, once on each of its nodes."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import submitit

from distbench.asv.files import MACHINE, write_asv
from distbench.asv.project import machine_facts
from distbench.cluster.launch import MEETING_SECONDS, Launch, NodeLost, free_port
from distbench.cluster.slurm.commands import address_of
from distbench.cluster.team import follow, leading
from distbench.core.errors import ClusterError, DistbenchError
from distbench.core.schema import Record
from distbench.core.stack_names import Stack
from distbench.measure.plan import Plan
from distbench.measure.sweep import Sweep
from distbench.project.cases import Case
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import holding_cache
from distbench.store.hardware import claim
from distbench.store.store import Store
from distbench.system.files import write_atomically
from distbench.system.machine import hardware

Step = Literal["train", "time", "confirm"]


@dataclass(frozen=True)
class Shared:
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
    lines: list[str]
    error: str | None = None
    """One that another try would meet again."""


class _Notes:
    """A job's progress goes to its log, and what is worth keeping also to the command that waits for it."""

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


@dataclass(frozen=True)
class Task:
    shared: Shared
    step: Step
    stack: Stack | None
    """None for "confirm", which is about the whole history."""
    cases: list[Case]
    nodes: int

    def __str__(self) -> str:
        doing = {"train": "training on", "time": "timing", "confirm": "timing across"}[self.step]
        return f"{doing} {self.stack.name if self.stack else 'the range'}" + f" on {self.nodes} nodes" * (
            self.nodes > 1
        )

    def __call__(self) -> Report:
        # submitit ignores it. This process must not outlive its trainings, or it would store their deaths.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        job, shared, notes = submitit.JobEnvironment(), self.shared, _Notes()
        os.environ.update(shared.variables)
        log = shared.folder / f"{job.job_id}_{job.global_rank}_tensorflow.log"
        try:
            with holding_cache():
                launch = self._launch(job) if job.num_tasks > 1 else None
                if launch and launch.rank:
                    with contextlib.suppress(NodeLost):  # the chief tells
                        follow(launch, shared.finder, shared.suite, log, notes)
                else:
                    self._lead(launch, log, notes)
        except NodeLost:
            raise
        except (DistbenchError, OSError) as error:
            return Report(notes.lines, str(error))
        return Report(notes.lines)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Lets submitit queue it again when it is preempted or its time is up. The store has all its state."""
        return submitit.helpers.DelayedSubmission(self)

    def _lead(self, launch: Launch | None, log: Path, notes: _Notes) -> None:
        shared = self.shared
        with leading(launch, shared.finder, shared.suite, log, notes) as servers:
            notes.lines.clear()
            self._claim(shared.results / shared.machine)
            sweep = Sweep(shared.plan, self.cases, servers, Store(shared.results, shared.machine), notes)
            if self.stack is None:
                sweep.confirm_rest()
            elif self.step == "train":
                sweep.train(self.stack)
            else:
                sweep.confirmer.time_stack(self.stack.name)

    def _claim(self, folder: Path) -> None:
        if (owner := claim(folder, hardware())) != hardware():
            raise ClusterError(
                f"the node {os.environ.get('SLURMD_NODENAME')} ({hardware()}) has other hardware than {folder.name} "
                f"({owner}); keep to one kind with --sbatch constraint=FEATURE, or give another --machine"
            )
        if not (folder / MACHINE).exists():
            write_asv(folder / MACHINE, machine_facts(folder.name))

    def _launch(self, job: submitit.JobEnvironment) -> Launch:
        """Each node leaves its address in the shared folder."""
        folder = self.shared.folder / f"{job.job_id}_nodes_{os.environ.get('SLURM_RESTART_COUNT', 0)}"
        host = address_of(os.environ["SLURMD_NODENAME"])
        write_atomically(folder / str(job.global_rank), f"{host} {free_port(host)}")
        names, deadline = [str(rank) for rank in range(job.num_tasks)], time.monotonic() + MEETING_SECONDS
        while not {path.name for path in folder.iterdir()}.issuperset(names):
            if time.monotonic() > deadline:
                raise NodeLost(f"not every node has reached {folder}")
            time.sleep(0.2)
        addresses = ((folder / name).read_text().split() for name in names)
        return Launch(tuple((host, int(port)) for host, port in addresses), job.global_rank, self.shared.key)
