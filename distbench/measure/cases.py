"""Measures a workload's fidelity on one stack: the order of the jobs, and the record that they add up to."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from distbench.judge.quality import random_shortfall
from distbench.judge.steps import steps_to_recheck
from distbench.judge.verdict import differs_from_reference
from distbench.measure.causes import REPEATS_AFTER_A_CRASH, died_natively, has_outside_cause
from distbench.measure.scratch import scratch_folder
from distbench.measure.suite import Case
from distbench.measure.worker import Session, Worker
from distbench.records.schema import Failure, Record, Run, Trial
from distbench.records.text import now
from distbench.sharing import busy
from distbench.stacks.machine import expects_gpu, is_short_of_memory
from distbench.strategies import NO_XLA, TPU, parse_strategy
from distbench.train.protocol import OTHER_SEEDS, SEED, SPACING, Job, Referenced, Reply, Task, Trained
from distbench.train.updates import with_noise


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


class WorkloadJobs:
    """One workload on one stack. Its cases share the reference, its twins and its saved states."""

    def __init__(self, worker: Worker, case: Case) -> None:
        self._case = case
        self._worker = worker
        self._ending = contextlib.ExitStack()
        self._scratch = self._ending.enter_context(scratch_folder())
        self._shared: dict[tuple[Task, _Baseline, bool], Reply] = {}
        self._sessions: dict[tuple[_Baseline, bool], Session] = {}
        self._record: Record

    def close(self) -> None:
        self._end_sessions()
        self._ending.close()

    def measure(self, strategy: str) -> Record:
        """Its fidelity, with no timing. Whatever was measured before a job failed stays in the record."""
        with busy():
            self._measure(strategy)
        self._case.require_unchanged()
        return self._record

    def _measure(self, strategy: str) -> None:
        case, parsed = self._case, parse_strategy(strategy)
        self._record = Record(case.workload, strategy, case.version, self._worker.info, now(), own_file=case.own_file)
        # A TPU multiplies in bfloat16, whatever the model's dtypes.
        baseline = _Baseline(parsed.reference, rounding=SPACING["bfloat16"] if parsed.kind == TPU else 0.0)
        try:
            if parsed.is_reference:
                self._measure_reference(baseline)
            else:
                self._measure_strategy(baseline)
        except _JobFailed as failed:
            self._note(failure=failed.failure)

    def _measure_reference(self, baseline: _Baseline) -> None:
        found: Referenced = self._shared_job("reference", baseline)
        self._note(exact=Trial(found.reference), rough_step_seconds=found.step_seconds)
        if found.reference.neutralised or found.reference.random_left:
            self._note(as_written=Trial(self._shared_job("reference", baseline, as_written=True).reference))
        if found.has_outputs:
            self._note(outputs=self._shared_job("expect_outputs", baseline))

    def _measure_strategy(self, baseline: _Baseline) -> None:
        if "+" in self._record.strategy or self._record.strategy == TPU:
            self._skip_early(baseline)
        try:
            self._measure_fidelity(baseline)
        except _JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._note(reference_failure=failed.failure)
            self._own_job("rehearse", baseline, as_written=True)

    def _skip_early(self, baseline: _Baseline) -> None:
        """A large workload's reference could take hours, for a case whose devices are not there."""
        reply = self._run(self._worker.run, self._job("start", self._record.strategy, baseline))
        if reply.failure and reply.failure.kind == "skipped":
            raise _JobFailed(reply.failure, on_one_device=False)

    def _measure_fidelity(self, baseline: _Baseline) -> None:
        found: Referenced = self._shared_job("reference", baseline)
        if found.reference.xla and parse_strategy(self._record.strategy).compiles:
            baseline = replace(baseline, strategy=f"{baseline.strategy}+{NO_XLA}")
        exact = self._trial(baseline)
        self._note(exact=exact)
        if (replicas := self._record.replicas) > 1 and differs_from_reference(exact, replicas):
            try:
                if self._splitting_matters(baseline, exact):
                    self._note(split=self._trial(replace(baseline, shards=replicas)))
            except _JobFailed as failed:  # what cannot be split stands against the plain reference
                if has_outside_cause(failed.failure):
                    raise
        if exact.reference.neutralised or exact.reference.random_left:
            self._measure_as_written(baseline)
        if found.has_outputs:
            self._shared_job("expect_outputs", baseline)
            self._note(outputs=self._own_job("outputs", baseline))

    def _measure_as_written(self, baseline: _Baseline) -> None:
        def run(seed: int) -> Run:
            return self._evaluated(self._own_job("train", baseline, as_written=True, seed=seed), baseline, True)

        trial = Trial(self._shared_job("reference", baseline, as_written=True).reference, run(SEED))
        self._note(as_written=trial)
        if random_shortfall(trial):
            self._note(as_written=replace(trial, repeats=tuple(run(seed).on_one_device for seed in OTHER_SEEDS)))

    def _trial(self, baseline: _Baseline) -> Trial:
        return self._restarted(baseline, functools.partial(self._own_job, baseline=baseline))

    def _splitting_matters(self, baseline: _Baseline, exact: Trial) -> bool:
        """Does one device that splits each batch differ from one that does not?"""
        replicas = self._record.replicas

        def split_job(task: Task, **options: Any) -> Any:
            job = self._job(task, baseline.strategy, baseline, shards=replicas, **options)
            return self._value(self._run(self._worker.run, job), baseline.strategy)

        trial = self._restarted(baseline, split_job)
        run = replace(trial.subject, on_one_device=exact.reference.run.on_one_device)
        return differs_from_reference(replace(trial, run=run), replicas)

    def _restarted(self, baseline: _Baseline, job: Callable[..., Any]) -> Trial:
        """A training with its restarted steps, and the doubtful ones once more. `job` runs a task of it."""
        reference = self._shared_job("reference", baseline).reference
        trained: Trained = job("train")
        self._note(rough_step_seconds=self._record.rough_step_seconds or trained.step_seconds)
        run = self._evaluated(trained, baseline, False)
        noise = {} if all(each.agrees for each in trained.steps) else self._shared_job("step_noise", baseline)
        trial = Trial(reference, run, with_noise(trained.steps, noise))
        if steps := steps_to_recheck(trial):
            noise = self._value(self._on_one_device("prepare_recheck", baseline, steps=steps), baseline.strategy)
            trial = replace(trial, rechecks=with_noise(job("recheck", steps=steps), noise))
        return trial

    def _evaluated(self, trained: Trained, baseline: _Baseline, as_written: bool) -> Run:
        figures = self._value(self._on_one_device("evaluate", baseline, as_written=as_written), baseline.strategy)
        run = replace(trained.run, on_one_device=figures)
        if trained.evaluated:
            return run
        return replace(run, evaluated=figures, peers=tuple(replace(peer, evaluated=figures) for peer in run.peers))

    def _job(self, task: Task, strategy: str, baseline: _Baseline, **options: Any) -> Job:
        scratch = self._scratch / "-".join(map(str, vars(baseline).values()))
        scratch.mkdir(exist_ok=True)
        options = {"shards": baseline.shards, "rounding": baseline.rounding} | options
        return Job(task, self._case.file, self._case.workload, strategy, scratch, **options)

    def _on_one_device(self, task: Task, baseline: _Baseline, *, as_written: bool = False, **options: Any) -> Reply:
        """The reference's process stays, with its traced model, unless it holds a GPU or much of the memory."""
        key = baseline, as_written

        def in_session(job: Job) -> Reply:
            if key not in self._sessions or self._sessions[key].closed:
                self._sessions[key] = self._worker.session()
            return self._sessions[key].run(job)

        reply = self._run(in_session, self._job(task, baseline.strategy, baseline, as_written=as_written, **options))
        if expects_gpu() or is_short_of_memory():
            self._end_sessions()
        return reply

    def _run(self, run: Callable[[Job], Reply], job: Job) -> Reply:
        reply = run(job)
        if (crash := reply.failure) and died_natively(crash):
            for _ in range(REPEATS_AFTER_A_CRASH):
                if (reply := run(job)).failure:
                    return reply
            self._note(rare_crash=crash)
        return reply

    def _end_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _shared_job(self, task: Task, baseline: _Baseline, *, as_written: bool = False) -> Any:
        key = task, baseline, as_written
        if key not in self._shared:
            self._shared[key] = self._on_one_device(task, baseline, as_written=as_written)
        return self._value(self._shared[key], baseline.strategy)

    def _own_job(self, task: Task, baseline: _Baseline, **options: Any) -> Any:
        strategy = self._record.strategy
        return self._value(self._run(self._worker.run, self._job(task, strategy, baseline, **options)), strategy)

    def _value(self, reply: Reply, strategy: str) -> Any:
        own = parse_strategy(strategy) == parse_strategy(self._record.strategy)
        if own and reply.devices:
            self._note(devices=reply.devices)
        if reply.failure:
            raise _JobFailed(reply.failure, on_one_device=not own)
        return reply.value

    def _note(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
