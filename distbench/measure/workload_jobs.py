"""Measures a workload's fidelity on one stack: the order of the jobs, and the record that they add up to."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from distbench.core.failures import Failure, FailureKind
from distbench.core.schema import SPACING, Record, Run, Trial
from distbench.core.strategies import NO_XLA, TPU, parse_strategy
from distbench.judge.quality import random_shortfall
from distbench.judge.steps import steps_to_recheck
from distbench.judge.verdict import differs_from_reference
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.server import StackServer
from distbench.measure.session import Session
from distbench.project.cases import Case
from distbench.runtime import tasks
from distbench.runtime.fidelity.updates import with_noise
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import OTHER_SEEDS, SEED, Result, Task, TrainedRun
from distbench.store.serialization import now
from distbench.system.machine import expects_gpu, is_short_of_memory
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import busy


@dataclass(frozen=True)
class _Baseline:
    """One way of training a workload's reference. The fields are those of a Job."""

    strategy: str
    shards: int = 1
    rounding: float = 0.0


class _TaskRunner(Protocol):
    def __call__(self, task: Task[Result], /) -> Result: ...


class _JobFailed(Exception):
    def __init__(self, failure: Failure, *, on_one_device: bool) -> None:
        self.failure = failure
        self.on_one_device = on_one_device


class WorkloadJobs:
    """One workload on one stack. Its cases share the reference, its twins and its saved states."""

    def __init__(self, server: StackServer, case: Case) -> None:
        self._case = case
        self._server = server
        self._ending = contextlib.ExitStack()
        self._scratch = self._ending.enter_context(scratch_folder())
        self._shared: dict[tuple[Task[Any], _Baseline, bool], Reply[Any]] = {}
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
        self._record = Record(case.workload, strategy, case.version, self._server.info, now(), own_file=case.own_file)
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
        found = self._shared_job(tasks.TrainReference(), baseline)
        self._note(exact=Trial(found.reference), rough_step_seconds=found.step_seconds)
        if found.reference.neutralised or found.reference.random_left:
            self._note(as_written=Trial(self._shared_job(tasks.TrainReference(), baseline, as_written=True).reference))
        if found.has_outputs:
            self._note(outputs=self._shared_job(tasks.ExpectOutputs(), baseline))

    def _measure_strategy(self, baseline: _Baseline) -> None:
        if "+" in self._record.strategy or self._record.strategy == TPU:
            self._skip_early(baseline)
        try:
            self._measure_fidelity(baseline)
        except _JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._note(reference_failure=failed.failure)
            self._own_job(tasks.Rehearse(), baseline, as_written=True)

    def _skip_early(self, baseline: _Baseline) -> None:
        """A large workload's reference could take hours, for a case whose devices are not there."""
        reply = self._run(self._server.run, self._job(tasks.SetUp(), self._record.strategy, baseline))
        if reply.failure and reply.failure.kind == FailureKind.SKIPPED:
            raise _JobFailed(reply.failure, on_one_device=False)

    def _measure_fidelity(self, baseline: _Baseline) -> None:
        found = self._shared_job(tasks.TrainReference(), baseline)
        if found.reference.xla and parse_strategy(self._record.strategy).compiles:
            baseline = replace(baseline, strategy=f"{baseline.strategy}+{NO_XLA}")
        exact = self._trial(baseline)
        self._note(exact=exact)
        if (replicas := self._record.replicas) > 1 and differs_from_reference(exact, replicas):
            try:
                if self._splitting_matters(baseline, exact):
                    self._note(split=self._trial(replace(baseline, shards=replicas)))
            except _JobFailed as failed:  # what cannot be split stands against the plain reference
                if failed.failure.may_be_the_machines:
                    raise
        if exact.reference.neutralised or exact.reference.random_left:
            self._measure_as_written(baseline)
        if found.has_outputs:
            self._shared_job(tasks.ExpectOutputs(), baseline)
            self._note(outputs=self._own_job(tasks.CheckOutputs(), baseline))

    def _measure_as_written(self, baseline: _Baseline) -> None:
        def run(seed: int) -> Run:
            return self._evaluated(self._own_job(tasks.Train(seed), baseline, as_written=True), baseline, True)

        trial = Trial(self._shared_job(tasks.TrainReference(), baseline, as_written=True).reference, run(SEED))
        self._note(as_written=trial)
        if random_shortfall(trial):
            self._note(as_written=replace(trial, repeats=tuple(run(seed).on_one_device for seed in OTHER_SEEDS)))

    def _trial(self, baseline: _Baseline) -> Trial:
        return self._restarted(baseline, lambda task: self._own_job(task, baseline))

    def _splitting_matters(self, baseline: _Baseline, exact: Trial) -> bool:
        """Does one device that splits each batch differ from one that does not?"""
        replicas = self._record.replicas

        def split_job(task: Task[Result]) -> Result:
            job = self._job(task, baseline.strategy, baseline, shards=replicas)
            return self._value(self._run(self._server.run, job), baseline.strategy)

        trial = self._restarted(baseline, split_job)
        run = replace(trial.subject, on_one_device=exact.reference.run.on_one_device)
        return differs_from_reference(replace(trial, run=run), replicas)

    def _restarted(self, baseline: _Baseline, job: _TaskRunner) -> Trial:
        """A training with its restarted steps, and the doubtful ones once more. `job` runs a task of it."""
        reference = self._shared_job(tasks.TrainReference(), baseline).reference
        trained = job(tasks.Train())
        self._note(rough_step_seconds=self._record.rough_step_seconds or trained.step_seconds)
        run = self._evaluated(trained, baseline, False)
        noise = (
            {} if all(each.agrees for each in trained.steps) else self._shared_job(tasks.MeasureStepNoise(), baseline)
        )
        trial = Trial(reference, run, with_noise(trained.steps, noise))
        if steps := steps_to_recheck(trial):
            noise = self._value(self._on_one_device(tasks.PrepareRecheck(steps), baseline), baseline.strategy)
            trial = replace(trial, rechecks=with_noise(job(tasks.Recheck()), noise))
        return trial

    def _evaluated(self, trained: TrainedRun, baseline: _Baseline, as_written: bool) -> Run:
        figures = self._value(self._on_one_device(tasks.Evaluate(), baseline, as_written=as_written), baseline.strategy)
        run = replace(trained.run, on_one_device=figures)
        if trained.evaluated:
            return run
        return replace(run, evaluated=figures, peers=tuple(replace(peer, evaluated=figures) for peer in run.peers))

    def _job(self, task: Task[Result], strategy: str, baseline: _Baseline, **options: Any) -> Job[Result]:
        scratch = self._scratch / "-".join(map(str, vars(baseline).values()))
        scratch.mkdir(exist_ok=True)
        options = {"shards": baseline.shards, "rounding": baseline.rounding} | options
        return Job(task, self._case.file, self._case.workload, strategy, scratch, **options)

    def _on_one_device(self, task: Task[Result], baseline: _Baseline, *, as_written: bool = False) -> Reply[Result]:
        """The reference's process stays, with its traced model, unless it holds a GPU or much of the memory."""
        key = baseline, as_written

        def in_session(job: Job[Result]) -> Reply[Result]:
            if key not in self._sessions or self._sessions[key].closed:
                self._sessions[key] = self._server.session()
            return self._sessions[key].run(job)

        reply = self._run(in_session, self._job(task, baseline.strategy, baseline, as_written=as_written))
        if expects_gpu() or is_short_of_memory():
            self._end_sessions()
        return reply

    def _run(self, run: Callable[[Job[Result]], Reply[Result]], job: Job[Result]) -> Reply[Result]:
        reply, rare_crash = repeat_after_native_crash(run(job), lambda: run(job))
        if rare_crash:
            self._note(rare_crash=rare_crash)
        return reply

    def _end_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _shared_job(self, task: Task[Result], baseline: _Baseline, *, as_written: bool = False) -> Result:
        key = task, baseline, as_written
        if key not in self._shared:
            self._shared[key] = self._on_one_device(task, baseline, as_written=as_written)
        reply: Reply[Result] = self._shared[key]
        return self._value(reply, baseline.strategy)

    def _own_job(self, task: Task[Result], baseline: _Baseline, **options: Any) -> Result:
        strategy = self._record.strategy
        return self._value(self._run(self._server.run, self._job(task, strategy, baseline, **options)), strategy)

    def _value(self, reply: Reply[Result], strategy: str) -> Result:
        own = parse_strategy(strategy) == parse_strategy(self._record.strategy)
        if own and reply.devices:
            self._note(devices=reply.devices)
        if reply.failure:
            raise _JobFailed(reply.failure, on_one_device=not own)
        return reply.result

    def _note(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
