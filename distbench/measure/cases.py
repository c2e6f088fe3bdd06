"""Measures cases on one stack: the order of the jobs, and the record that they add up to."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from distbench.judge.quality import random_shortfall
from distbench.judge.steps import steps_to_recheck
from distbench.judge.verdict import differs_from_reference
from distbench.measure.suite import Case
from distbench.measure.worker import Worker
from distbench.records.schema import Failure, Record, Timing, Trial
from distbench.strategies import NO_XLA, SINGLE, TPU, parse_strategy
from distbench.train.protocol import OTHER_SEEDS, SPACING, Job, Referenced, Reply, Task, Trained


@dataclass(frozen=True)
class _Baseline:
    """One way of training a workload's reference. The fields are those of a Job."""

    strategy: str
    shards: int = 1
    rounding: float = 0.0


class _JobFailed(Exception):
    def __init__(self, failure: Failure, *, on_one_device: bool) -> None:
        self.failure = failure
        self.on_one_device = on_one_device


class Measurer:
    """Cases of one workload share its reference, twins and saved states, if they are measured in a row."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._workload: _WorkloadJobs | None = None

    def measure(self, case: Case, *, timed: bool = True) -> Record:
        return self._jobs(case).measure(case.strategy, timed=timed)

    def time(self, case: Case) -> Timing | None:
        """A fresh timing, in a process of its own."""
        timing = self._jobs(case).attempt("time", case.strategy, _Baseline(SINGLE), as_written=True).value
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
        self._shared: dict[tuple[Task, _Baseline, bool], Reply] = {}
        self._record: Record

    def attempt(self, task: Task, strategy: str, baseline: _Baseline, **options: Any) -> Reply:
        scratch = Path(self.scratch.name, "-".join(map(str, vars(baseline).values())))
        scratch.mkdir(exist_ok=True)
        options = {"shards": baseline.shards, "rounding": baseline.rounding} | options
        return self._worker.run(Job(task, self.case.file, self.case.workload, strategy, scratch, **options))

    def measure(self, strategy: str, *, timed: bool) -> Record:
        """Whatever was measured before a job failed stays in the record."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        case, parsed = self.case, parse_strategy(strategy)
        self._record = Record(case.workload, strategy, case.version, self._worker.info, now, own_file=case.own_file)
        # A TPU multiplies in bfloat16, whatever the model's dtypes.
        baseline = _Baseline(parsed.reference, rounding=SPACING["bfloat16"] if parsed.kind == TPU else 0.0)
        try:
            if parsed.is_reference:
                self._measure_reference(baseline)
                self._note(timing=self._shared_job("time", baseline, as_written=True) if timed else None)
            else:
                self._measure_strategy(baseline, timed=timed)
        except _JobFailed as failed:
            self._note(failure=failed.failure)
        return self._record

    def _measure_reference(self, baseline: _Baseline) -> None:
        found: Referenced = self._shared_job("reference", baseline)
        self._note(exact=Trial(found.reference))
        if found.reference.neutralised or found.reference.random_left:
            self._note(as_written=Trial(self._shared_job("reference", baseline, as_written=True).reference))
        if found.has_outputs:
            self._note(outputs=self._shared_job("expect_outputs", baseline))

    def _measure_strategy(self, baseline: _Baseline, *, timed: bool) -> None:
        if "+" in self._record.strategy or self._record.strategy == TPU:
            self._skip_early(baseline)
        try:
            self._measure_fidelity(baseline)
            self._note(reference_timing=self._shared_job("time", baseline, as_written=True) if timed else None)
        except _JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._note(reference_failure=failed.failure)
            self._own_job("rehearse", baseline, as_written=True)
        self._note(timing=self._own_job("time", baseline, as_written=True) if timed else None)

    def _skip_early(self, baseline: _Baseline) -> None:
        """A large workload's reference could take hours, for a case whose devices are not there."""
        reply = self.attempt("start", self._record.strategy, baseline)
        if reply.failure and reply.failure.kind == "skipped":
            raise _JobFailed(reply.failure, on_one_device=False)

    def _measure_fidelity(self, baseline: _Baseline) -> None:
        found: Referenced = self._shared_job("reference", baseline)
        if found.reference.xla and parse_strategy(self._record.strategy).compiles:
            baseline = replace(baseline, strategy=f"{baseline.strategy}+{NO_XLA}")
        exact = self._trial(baseline)
        self._note(exact=exact)
        if (replicas := self._record.replicas) > 1 and differs_from_reference(exact, replicas):
            with contextlib.suppress(_JobFailed):  # what cannot be split stands against the plain reference
                if self._splitting_matters(baseline, exact):
                    self._note(split=self._trial(replace(baseline, shards=replicas)))
        if exact.reference.neutralised or exact.reference.random_left:
            self._measure_as_written(baseline)
        if found.has_outputs:
            self._shared_job("expect_outputs", baseline)
            self._note(outputs=self._own_job("outputs", baseline))

    def _measure_as_written(self, baseline: _Baseline) -> None:
        reference = self._shared_job("reference", baseline, as_written=True).reference
        trial = Trial(reference, self._own_job("train", baseline, as_written=True).run)
        self._note(as_written=trial)
        if random_shortfall(trial):
            runs = [self._own_job("train", baseline, as_written=True, seed=seed).run for seed in OTHER_SEEDS]
            self._note(as_written=replace(trial, repeats=tuple(run.on_one_device for run in runs)))

    def _trial(self, baseline: _Baseline) -> Trial:
        return self._restarted(baseline, functools.partial(self._own_job, baseline=baseline))

    def _splitting_matters(self, baseline: _Baseline, exact: Trial) -> bool:
        """Does one device that splits each batch differ from one that does not?"""
        replicas = self._record.replicas

        def split_job(task: Task, **options: Any) -> Any:
            reply = self.attempt(task, baseline.strategy, baseline, shards=replicas, **options)
            return self._value(reply, baseline.strategy)

        trial = self._restarted(baseline, split_job)
        run = replace(trial.subject, on_one_device=exact.reference.run.on_one_device)
        return differs_from_reference(replace(trial, run=run), replicas)

    def _restarted(self, baseline: _Baseline, job: Callable[..., Any]) -> Trial:
        """A training with its restarted steps, and the doubtful ones once more. `job` runs a task of it."""
        reference = self._shared_job("reference", baseline).reference
        self._shared_job("prepare_restarts", baseline)
        trained: Trained = job("train")
        trial = Trial(reference, trained.run, trained.steps)
        if steps := steps_to_recheck(trial):
            self._value(self.attempt("prepare_restarts", baseline.strategy, baseline, recheck=steps), baseline.strategy)
            trial = replace(trial, rechecks=job("recheck", recheck=steps))
        return trial

    def _shared_job(self, task: Task, baseline: _Baseline, *, as_written: bool = False) -> Any:
        key = task, baseline, as_written
        if key not in self._shared:
            self._shared[key] = self.attempt(task, baseline.strategy, baseline, as_written=as_written)
        return self._value(self._shared[key], baseline.strategy)

    def _own_job(self, task: Task, baseline: _Baseline, **options: Any) -> Any:
        return self._value(self.attempt(task, self._record.strategy, baseline, **options), self._record.strategy)

    def _value(self, reply: Reply, strategy: str) -> Any:
        own = parse_strategy(strategy) == parse_strategy(self._record.strategy)
        if own and reply.devices:
            self._note(devices=reply.devices)
        if reply.failure:
            raise _JobFailed(reply.failure, on_one_device=not own)
        return reply.value

    def _note(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
