"""Measures a workload's fidelity on one stack: runs the jobs in order, and builds each case's record from them."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from distbench.core.executed_code import ExecutedCode, combined, encode
from distbench.core.failures import Failure, FailureKind, Phase
from distbench.core.laws import CHECKPOINT_LAWS, Law
from distbench.core.schema import SPACING, Equality, Record, Run, Trial
from distbench.core.strategies import CPU, NO_XLA, PARAMETER_SERVER, SINGLE, TPU, parse_strategy
from distbench.core.suspects import Suspect
from distbench.judge.quality import random_shortfall
from distbench.judge.steps import steps_to_recheck
from distbench.judge.verdict import differs_from_reference
from distbench.measure import real_input
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.reference_setup import ReferenceSetup
from distbench.measure.server import StackServer
from distbench.measure.session import Session
from distbench.measure.splitting import find_culprits
from distbench.project.cases import Case
from distbench.runtime import tasks
from distbench.runtime.fidelity.updates import with_noise
from distbench.runtime.protocol import DATA_FILE, Job, Reply
from distbench.runtime.tasks import OTHER_SEEDS, SEED, Result, SeenAsItIs, Task, TrainedReference, TrainedRun
from distbench.store.scrub import scrub_text
from distbench.store.serialization import now
from distbench.system.machine import expects_gpu, is_short_of_memory
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import shared_turn


@dataclass(frozen=True)
class Alteration:
    """How a workload is to be trained other than as it is written."""

    switched_off: tuple[Suspect, ...] = ()
    data: Path | None = None
    """A file from `DrawData`, to train on in place of the data that this stack reads."""
    parts: tuple[str, ...] | None = None
    """The only ones of the workload's parts to train."""
    only_replayed: bool = False
    """Whether to leave out the training on the real input, and the watching of memory."""
    first_look: bool = False
    """Whether to run only the whole trainings, without twins or restarts. Such a record can be compared, not judged."""


UNALTERED = Alteration()


class _TaskRunner(Protocol):
    def __call__(self, task: Task[Result], /) -> Result: ...


class _JobFailed(Exception):
    def __init__(self, failure: Failure, *, on_one_device: bool) -> None:
        self.failure = failure
        self.on_one_device = on_one_device


def _skipped(reason: str) -> Failure:
    return Failure(FailureKind.SKIPPED, Phase.MODEL, None, reason)


class WorkloadJobs:
    """Runs the jobs of one workload on one stack. Its cases share the reference, its twins and its saved states."""

    def __init__(self, server: StackServer, case: Case, alteration: Alteration = UNALTERED) -> None:
        self._case = case
        self._alteration = alteration
        self._server = server
        self._cleanup = contextlib.ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder())
        if alteration.data:
            (self._scratch / DATA_FILE).symlink_to(alteration.data)
        self._shared_replies: dict[tuple[Task[Any], ReferenceSetup, bool], Reply[Any]] = {}
        self._sessions: dict[tuple[ReferenceSetup, bool], Session] = {}
        self._listed_parts: tuple[str, ...] | None = () if case.has_parts is False else None
        self._record: Record
        self._executed: list[ExecutedCode | None] = []

    def close(self) -> None:
        self._end_sessions()
        self._cleanup.close()

    def measure(self, strategy: str) -> Record:
        """Measures the workload's fidelity under the strategy, and returns a record without timings.

        If a job fails, whatever was measured before it stays in the record.
        """
        with shared_turn():
            self._measure(strategy)
            if not self._alteration.first_look:
                culprits = find_culprits(self._record, lambda parts: self._with_only(parts, strategy))
                self._update_record(culprits=culprits)
        self._update_record(executed=encode(combined(self._executed) or frozenset()))
        self._case.require_unchanged()
        return self._record

    def _with_only(self, parts: tuple[str, ...], strategy: str) -> Record:
        alteration = replace(self._alteration, parts=parts, data=None)
        with contextlib.closing(WorkloadJobs(self._server, self._case, alteration)) as jobs:
            jobs._measure(strategy)
            self._executed += jobs._executed
            return jobs._record

    def ask(self, task: Task[Result]) -> Reply[Result]:
        """Runs a task on one device that belongs to no record."""
        with shared_turn():
            return self._server.run(self._job(task, SINGLE, ReferenceSetup(SINGLE)))

    def ask_in_turn(self, *asked: Task[Any]) -> list[Reply[Any]]:
        """Like `ask`, for tasks that share a process and are compared with another stack's. A failure ends them."""
        replies: list[Reply[Any]] = []
        with shared_turn(), self._server.session() as session:
            for task in asked:
                if not (replies and replies[-1].failure):
                    replies.append(session.run(self._job(task, SINGLE, ReferenceSetup(SINGLE, for_other_stacks=True))))
        return replies

    def _measure(self, strategy: str) -> None:
        case, parsed = self._case, parse_strategy(strategy)
        self._executed = []
        version = case.version_on(self._server.installed.stack.name)
        self._record = Record(case.workload, strategy, version, self._server.info, now(), own_file=case.own_file)
        # A TPU multiplies in bfloat16, whatever the model's dtypes.
        setup = ReferenceSetup(parsed.reference, rounding=SPACING["bfloat16"] if parsed.kind == TPU else 0.0)
        try:
            self._update_record(parts=self._parts(setup))
            if parsed.is_reference:
                self._measure_reference(setup)
            else:
                self._measure_strategy(setup)
        except _JobFailed as failed:
            self._update_record(failure=failed.failure)
        # A mistake counts as such only on one device. If the same code works there, the strategy is to blame.
        record = self._record
        if (failure := record.failure if parsed.is_reference else record.reference_failure) and failure.is_mistake:
            self._update_record(failure=replace(failure, kind=FailureKind.SKIPPED), reference_failure=None)

    def _parts(self, setup: ReferenceSetup) -> tuple[str, ...]:
        """If they cannot be listed, the trainings will fail in the same way, and record why."""
        if self._listed_parts is None:
            self._listed_parts = self._on_one_device(tasks.ListParts(), setup).value or ()
        return self._listed_parts

    def _measure_reference(self, setup: ReferenceSetup) -> None:
        found = self._shared_reference_job(tasks.TrainReference(), setup)
        self._update_record(exact=Trial(found.reference), rough_step_seconds=found.step_seconds)
        if found.reference.neutralised or found.reference.random_left or found.reference.left_on:
            self._update_record(
                as_written=Trial(self._shared_reference_job(tasks.TrainReference(), setup, as_written=True).reference)
            )
        if found.has_outputs:
            self._update_record(outputs=self._shared_reference_job(tasks.ExpectOutputs(), setup))
        self._measure_for_other_stacks(setup)
        if found.has_equalities:
            self._keep_equalities(self._shared_reference_job(tasks.CheckEqualities(), setup))
        if self._runs_as_it_is:
            self._keep_as_it_is(self._as_it_is_on_one_device(setup, found))

    @property
    def _runs_as_it_is(self) -> bool:
        return bool(self._case.own_file) and not self._alteration.only_replayed

    def _as_it_is_on_one_device(self, setup: ReferenceSetup, found: TrainedReference) -> SeenAsItIs:
        """Without a real input only the memory is watched, for which the reference's traced model serves."""
        task = tasks.RunAsItIs(self._case.builds_many_models)
        try:
            return self._shared_reference_job(task, setup, as_written=found.has_real_input)
        except _JobFailed:
            if found.has_real_input:
                raise
            return SeenAsItIs(None, ())

    def _keep_as_it_is(self, seen: SeenAsItIs) -> None:
        self._update_record(real_input=seen.arrivals and real_input.summarise(seen.arrivals), growth=seen.growth)

    def _measure_as_it_is(self, setup: ReferenceSetup) -> None:
        """Gives the strategy the user's real input. A failure that one device has too is left to the `single` case."""
        if not self._runs_as_it_is or parse_strategy(self._record.strategy).kind == PARAMETER_SERVER:
            return
        with contextlib.suppress(_JobFailed):
            found = self._shared_reference_job(tasks.TrainReference(), setup)
            if found.has_real_input and (arrivals := self._as_it_is_on_one_device(setup, found).arrivals):
                self._update_record(reference_real_input=real_input.summarise(arrivals))
        if self._record.reference_real_input:
            self._keep_as_it_is(self._strategy_job(tasks.RunAsItIs(), setup, as_written=True))

    def _measure_for_other_stacks(self, setup: ReferenceSetup) -> None:
        """Trains the reference once more if it has left something on that would differ on another stack."""
        if not self._shared_reference_job(tasks.TrainReference(), setup).reference.left_on:
            return
        setup = replace(setup, for_other_stacks=True)
        found = self._shared_reference_job(tasks.TrainReference(), setup)
        self._update_record(for_other_stacks=Trial(found.reference))
        if found.has_outputs:
            self._update_record(outputs_for_other_stacks=self._shared_reference_job(tasks.ExpectOutputs(), setup))

    def _measure_strategy(self, setup: ReferenceSetup) -> None:
        strategy = self._record.strategy
        law = parse_strategy(strategy).law
        if strategy.count("+") > bool(law) or strategy.startswith(TPU) or expects_gpu():
            setup = self._on_the_same_device(setup)
        try:
            if law:
                self._measure_law(Law(law), setup)
            else:
                self._measure_fidelity(setup)
        except _JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._update_record(reference_failure=failed.failure)
            if law:
                reason = f"there is no plain run to compare with: {failed.failure.message or failed.failure.reason}"
                self._update_record(failure=_skipped(reason), reference_failure=None)
            elif not failed.failure.is_mistake:
                self._strategy_job(tasks.TrainWithoutReference(), setup, as_written=True)

    def _on_the_same_device(self, setup: ReferenceSetup) -> ReferenceSetup:
        """Moves the reference to the CPU if the case runs there for want of enough GPUs.

        It raises if the case is skipped, such as for lack of devices, since a large reference could take hours.
        """
        reply = self._run(self._server.run, self._job(tasks.SetUp(), self._record.strategy, setup))
        if reply.failure and reply.failure.kind == FailureKind.SKIPPED:
            raise _JobFailed(reply.failure, on_one_device=False)
        if (
            expects_gpu()
            and reply.devices
            and "CPU" in reply.devices.kind
            and not parse_strategy(setup.strategy).device
        ):
            return replace(setup, strategy=f"{setup.strategy}+{CPU}")
        return setup

    @property
    def _runs_one_program(self) -> bool:
        return self._server.installed.backend.runs_one_program

    def _needs_reference_without_xla(self, setup: ReferenceSetup) -> bool:
        """Whether a reference that uses XLA must do without: if XLA is the case's subject, or the case does without.

        On a machine with a GPU, `jit_compile="auto"` turns XLA on for one device, but not under a strategy.
        """
        strategy = self._record.strategy
        if parse_strategy(strategy).xla:
            return parse_strategy(strategy).compiles or parse_strategy(strategy).replicas > 1
        if self._runs_one_program:  # it is compiled under every strategy if it is on one device
            return False
        return self._run(self._server.run, self._job(tasks.UsesXla(), strategy, setup)).value is False

    def _measure_fidelity(self, setup: ReferenceSetup) -> None:
        found = self._shared_reference_job(tasks.TrainReference(), setup)
        if found.reference.xla and self._needs_reference_without_xla(setup):
            setup = replace(setup, strategy=f"{setup.strategy}+{NO_XLA}")
        exact = self._trial(setup)
        self._update_record(exact=exact)
        self._measure_for_other_stacks(setup)
        self._excuse_by_splitting(setup, exact)
        if exact.reference.neutralised or exact.reference.random_left:
            self._measure_as_written(setup)
        if self._runs_one_program and parse_strategy(self._record.strategy).workers > 1:
            self._update_record(unseeded_spread=self._strategy_job(tasks.TrainUnaided(), setup, as_written=True).spread)
        if found.has_outputs:
            self._shared_reference_job(tasks.ExpectOutputs(), setup)
            self._update_record(outputs=self._strategy_job(tasks.CheckOutputs(), setup))
        if found.has_equalities:
            self._keep_equalities(self._strategy_job(tasks.CheckEqualities(), setup))
        self._measure_as_it_is(setup)

    def _measure_law(self, law: Law, setup: ReferenceSetup) -> None:
        """Compares the steps and the figures. The training as written and after_fit() are left to the other cases."""
        strategy = parse_strategy(self._record.strategy)
        if reason := self._shared_reference_job(tasks.FindReasonAgainst(law), setup):
            raise _JobFailed(_skipped(reason), on_one_device=False)
        plain = self._shared_reference_job(tasks.TrainReference(), setup)
        if plain.reference.xla and self._needs_reference_without_xla(setup):
            setup = replace(setup, strategy=f"{setup.strategy}+{NO_XLA}")
        is_split = not self._runs_one_program and (strategy.replicas > 1 or strategy.kind == TPU)
        setup = setup.for_law(law, plain.reference, sees_whole_batches=not is_split)
        self._update_record(exact=(exact := self._trial(setup)))
        self._excuse_by_splitting(setup, exact)
        if law is Law.RELOAD and plain.has_equalities:
            self._keep_equalities(self._strategy_job(tasks.CheckEqualities(), setup))

    def _excuse_by_splitting(self, setup: ReferenceSetup, exact: Trial) -> None:
        """If the replicas differ from one device by design, compares them with a reference that splits each batch."""
        replicas = self._record.replicas
        if self._alteration.first_look:
            return
        if replicas == 1 or self._runs_one_program or not differs_from_reference(exact, replicas):
            return
        try:
            coupling = self._shared_reference_job(tasks.FindCoupling(), setup)
            self._update_record(coupling=coupling)
            if coupling.is_by_design and self._splitting_matters(setup, exact):
                self._update_record(split=self._trial(replace(setup, batch_parts=replicas)))
        except _JobFailed as failed:  # if splitting fails, the case is judged against the plain reference
            if failed.failure.may_be_caused_by_machine:
                raise

    def _measure_as_written(self, setup: ReferenceSetup) -> None:
        """Trains with randomness left on.

        If the model ends up worse than the reference's, repeats that from other seeds.
        """

        def run(seed: int) -> Run:
            return self._with_evaluation(self._strategy_job(tasks.Train(seed), setup, as_written=True), setup, True)

        trial = Trial(self._shared_reference_job(tasks.TrainReference(), setup, as_written=True).reference, run(SEED))
        self._update_record(as_written=trial)
        if not self._alteration.first_look and random_shortfall(trial):
            self._update_record(
                as_written=replace(trial, repeats=tuple(run(seed).on_one_device for seed in OTHER_SEEDS))
            )

    def _trial(self, setup: ReferenceSetup) -> Trial:
        if parse_strategy(self._record.strategy).law in CHECKPOINT_LAWS:
            self._shared_reference_job(tasks.TrainReference(), setup)
            self._strategy_job(tasks.TrainFirstEpoch(), setup)
        return self._train_with_restarts(setup, lambda task: self._strategy_job(task, setup))

    def _splitting_matters(self, setup: ReferenceSetup, exact: Trial) -> bool:
        """Whether training on one device gives another result when each batch is split as the replicas split it."""
        replicas = self._record.replicas

        def split_job(task: Task[Result]) -> Result:
            job = self._job(task, setup.strategy, setup, batch_parts=replicas)
            return self._result_of(self._run(self._server.run, job), setup.strategy)

        trial = self._train_with_restarts(setup, split_job)
        run = replace(trial.subject, on_one_device=exact.reference.run.on_one_device)
        return differs_from_reference(replace(trial, run=run), replicas)

    def _train_with_restarts(self, setup: ReferenceSetup, run_task: _TaskRunner) -> Trial:
        """Trains, compares the restarted steps with the reference's, and rechecks the doubtful ones.

        `run_task` runs the tasks of the training that is being tested.
        """
        reference = self._shared_reference_job(tasks.TrainReference(), setup).reference
        trained = run_task(tasks.Train())
        self._update_record(rough_step_seconds=self._record.rough_step_seconds or trained.step_seconds)
        if trained.equalities or trained.lost_state:
            self._update_record(equalities=trained.equalities, lost_state=trained.lost_state)
        run = self._with_evaluation(trained, setup, False)
        noise = (
            {}
            if all(each.agrees for each in trained.steps)
            else self._shared_reference_job(tasks.MeasureStepNoise(), setup)
        )
        trial = Trial(reference, run, with_noise(trained.steps, noise))
        if steps := steps_to_recheck(trial):
            noise = self._result_of(self._on_one_device(tasks.PrepareRecheck(steps), setup), setup.strategy)
            trial = replace(trial, rechecks=with_noise(run_task(tasks.Recheck()), noise))
        return trial

    def _with_evaluation(self, trained: TrainedRun, setup: ReferenceSetup, as_written: bool) -> Run:
        """Returns the run with the figures that its trained weights give on one device.

        If the strategy did not call evaluate() itself, as in a custom loop, these figures stand in for its own too.
        """
        figures = self._result_of(self._on_one_device(tasks.Evaluate(), setup, as_written=as_written), setup.strategy)
        run = replace(trained.run, on_one_device=figures)
        if trained.evaluated:
            return run
        return replace(run, evaluated=figures, peers=tuple(replace(peer, evaluated=figures) for peer in run.peers))

    def _job(self, task: Task[Result], strategy: str, setup: ReferenceSetup, **options: Any) -> Job[Result]:
        scratch = self._scratch / "-".join(map(str, vars(setup).values()))
        scratch.mkdir(exist_ok=True)
        options = {name: value for name, value in vars(setup).items() if name != "strategy"} | options
        options |= {name: getattr(self._alteration, name) for name in ("switched_off", "parts", "first_look")}
        return Job(task, self._case.file, self._case.workload, strategy, scratch, program=self._case.program, **options)

    def _on_one_device(self, task: Task[Result], setup: ReferenceSetup, *, as_written: bool = False) -> Reply[Result]:
        """Runs a task in the reference's session.

        The session stays open, so that its traced model is reused, unless it would hold a GPU or memory is short.
        """
        key = setup, as_written

        def in_session(job: Job[Result]) -> Reply[Result]:
            if key not in self._sessions or self._sessions[key].closed:
                self._sessions[key] = self._server.session()
            return self._sessions[key].run(job)

        reply = self._run(in_session, self._job(task, setup.strategy, setup, as_written=as_written))
        if expects_gpu() or is_short_of_memory():
            self._end_sessions()
        return reply

    def _run(self, run: Callable[[Job[Result]], Reply[Result]], job: Job[Result]) -> Reply[Result]:
        reply, rare_crash = repeat_after_native_crash(run(job), lambda: run(job))
        self._executed.append(reply.executed)
        if rare_crash:
            self._update_record(rare_crash=rare_crash)
        return reply

    def _end_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _keep_equalities(self, equalities: tuple[Equality, ...]) -> None:
        self._update_record(equalities=tuple(replace(each, error=scrub_text(each.error, [])) for each in equalities))

    def _shared_reference_job(self, task: Task[Result], setup: ReferenceSetup, *, as_written: bool = False) -> Result:
        """Runs a task on one device the first time that a case needs it. Later cases get the same result or failure."""
        key = task, setup, as_written
        if key not in self._shared_replies:
            self._shared_replies[key] = self._on_one_device(task, setup, as_written=as_written)
        reply: Reply[Result] = self._shared_replies[key]
        self._executed.append(reply.executed)
        return self._result_of(reply, setup.strategy)

    def _strategy_job(self, task: Task[Result], setup: ReferenceSetup, **options: Any) -> Result:
        """Runs a task under the strategy of the current case, in a new session."""
        strategy = self._record.strategy
        return self._result_of(self._run(self._server.run, self._job(task, strategy, setup, **options)), strategy)

    def _result_of(self, reply: Reply[Result], strategy: str) -> Result:
        """Returns the reply's result or raises `_JobFailed`.

        Records the devices if the job had the case's own strategy.
        """
        is_own_strategy = parse_strategy(strategy) == parse_strategy(self._record.strategy)
        if is_own_strategy and reply.devices:
            self._update_record(devices=reply.devices)
        if reply.failure:
            raise _JobFailed(reply.failure, on_one_device=not is_own_strategy)
        return reply.result

    def _update_record(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
