"""Measures cases on one stack: the order of the jobs, and the record that they add up to."""

import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from distbench.judge.steps import steps_to_recheck
from distbench.measure.suite import Case
from distbench.measure.worker import Worker
from distbench.records.schema import Failure, Record, Reference, Timing, Trial
from distbench.strategies import SINGLE
from distbench.train.protocol import Job, Reply, Task, Trained


class _JobFailed(Exception):
    def __init__(self, failure: Failure, *, on_one_device: bool) -> None:
        self.failure = failure
        self.on_one_device = on_one_device


class Measurer:
    """Cases of one workload share its reference, twins and saved states, if they are measured in a row."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._workload: _WorkloadJobs | None = None

    def measure(self, case: Case) -> Record:
        return self._jobs(case).measure(case.strategy)

    def time(self, case: Case) -> Timing | None:
        """A fresh timing, in a process of its own."""
        timing = self._jobs(case).attempt("time", case.strategy, as_written=True).value
        return timing if isinstance(timing, Timing) else None

    def close(self) -> None:
        self.worker.close()
        if self._workload:
            self._workload.scratch.cleanup()

    def _jobs(self, case: Case) -> "_WorkloadJobs":
        single = replace(case, strategy=SINGLE)
        if self._workload is None or self._workload.case != single:
            if self._workload:
                self._workload.scratch.cleanup()
            self._workload = _WorkloadJobs(self.worker, single)
        return self._workload


class _WorkloadJobs:
    def __init__(self, worker: Worker, case: Case) -> None:
        self.case = case
        self.scratch = tempfile.TemporaryDirectory(prefix="distbench-")
        self._worker = worker
        self._shared: dict[tuple[Task, bool], Reply] = {}
        self._record: Record

    def attempt(self, task: Task, strategy: str, **options: Any) -> Reply:
        job = Job(task, self.case.file, self.case.workload, strategy, Path(self.scratch.name), **options)
        return self._worker.run(job)

    def measure(self, strategy: str) -> Record:
        """Whatever was measured before a job failed stays in the record."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        case = self.case
        self._record = Record(case.workload, strategy, case.version, self._worker.info, now, own_file=case.own_file)
        try:
            if strategy == SINGLE:
                self._measure_fidelity()
                self._note(timing=self._shared_job("time", as_written=True))
            else:
                self._measure_strategy()
        except _JobFailed as failed:
            self._note(failure=failed.failure)
        return self._record

    def _measure_strategy(self) -> None:
        try:
            self._measure_fidelity()
            self._note(reference_timing=self._shared_job("time", as_written=True))
        except _JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._note(reference_failure=failed.failure)
            self._own_job("rehearse", as_written=True)
        self._note(timing=self._own_job("time", as_written=True))

    def _measure_fidelity(self) -> None:
        reference: Reference = self._shared_job("reference")
        if self._record.strategy == SINGLE:
            self._note(exact=Trial(reference))
        else:
            self._shared_job("prepare_restarts")
            trained: Trained = self._own_job("train")
            trial = Trial(reference, trained.run, trained.steps)
            if steps := steps_to_recheck(trial):
                self._value(self.attempt("prepare_restarts", SINGLE, recheck=steps), SINGLE)
                trial = replace(trial, rechecks=self._own_job("recheck", recheck=steps))
            self._note(exact=trial)
        if reference.neutralised or reference.random_left:
            trial = Trial(self._shared_job("reference", as_written=True))
            if self._record.strategy != SINGLE:
                trial = replace(trial, run=self._own_job("train", as_written=True).run)
            self._note(as_written=trial)

    def _shared_job(self, task: Task, *, as_written: bool = False) -> Any:
        if (task, as_written) not in self._shared:
            self._shared[task, as_written] = self.attempt(task, SINGLE, as_written=as_written)
        return self._value(self._shared[task, as_written], SINGLE)

    def _own_job(self, task: Task, **options: Any) -> Any:
        return self._value(self.attempt(task, self._record.strategy, **options), self._record.strategy)

    def _value(self, reply: Reply, strategy: str) -> Any:
        if strategy == self._record.strategy and reply.devices:
            self._note(devices=reply.devices)
        if reply.failure:
            raise _JobFailed(reply.failure, on_one_device=strategy == SINGLE)
        return reply.value

    def _note(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
