"""Measures a workload's fidelity on one stack: runs the jobs in order, and builds each case's record from them."""

import contextlib
from dataclasses import replace
from typing import Any, Protocol

from distbench.core.executed_code import combined, encode
from distbench.core.failures import Failure, FailureKind, Phase
from distbench.core.laws import CHECKPOINT_LAWS, Law
from distbench.core.schema import SPACING, Equality, Record, Run, Trial
from distbench.core.strategies import CPU, NO_XLA, PARAMETER_SERVER, TPU, parse_strategy
from distbench.judge.quality import random_shortfall
from distbench.judge.steps import steps_to_recheck
from distbench.judge.verdict import differs_from_reference, judge
from distbench.measure import real_input
from distbench.measure.job_runner import UNALTERED, Alteration, JobFailed, JobRunner
from distbench.measure.reference_setup import ReferenceSetup
from distbench.measure.server import StackServer
from distbench.measure.splitting import Parts, find_culprits
from distbench.project.cases import Case
from distbench.runtime import tasks
from distbench.runtime.fidelity.updates import with_noise
from distbench.runtime.tasks import OTHER_SEEDS, SEED, Result, SeenAsItIs, Task, TrainedReference, TrainedRun
from distbench.store.scrub import scrub_text
from distbench.store.serialization import now
from distbench.system.machine import expects_gpu
from distbench.system.sharing import shared_turn


class _TaskRunner(Protocol):
    def __call__(self, task: Task[Result], /) -> Result: ...


def _skipped(reason: str) -> Failure:
    return Failure(FailureKind.SKIPPED, Phase.MODEL, None, reason)


class WorkloadJobs:
    """Runs the jobs of one workload on one stack. Its cases share the reference, its twins and its saved states."""

    def __init__(self, server: StackServer, case: Case, alteration: Alteration = UNALTERED) -> None:
        self._case = case
        self._alteration = alteration
        self._server = server
        self._runner = JobRunner(server, case, alteration)
        self._listed_parts: tuple[str, ...] | None = () if case.has_parts is False else None
        self._blamed: list[Parts] = []
        """The sets of parts that were last found to have a fault, in an earlier case of the workload."""
        self._record: Record

    def close(self) -> None:
        self._runner.close()

    def measure(self, strategy: str) -> Record:
        """Measures the workload's fidelity under the strategy, and returns a record without timings.

        If a job fails, whatever was measured before it stays in the record.
        """
        with shared_turn():
            self._measure(strategy)
            if not self._alteration.first_look:
                culprits = find_culprits(self._record, lambda parts: self._with_only(parts, strategy), self._blamed)
                self._update_record(culprits=culprits)
                self._blamed = [each.parts for each in culprits if each.parts and judge(each).faults] or self._blamed
        executed = encode(combined(self._runner.executed) or frozenset())
        self._update_record(executed=executed, graphs=tuple(sorted(self._runner.graphs)))
        self._case.require_unchanged()
        return self._record

    def _with_only(self, parts: Parts, strategy: str) -> Record:
        alteration = replace(self._alteration, parts=parts, data=None)
        with contextlib.closing(WorkloadJobs(self._server, self._case, alteration)) as jobs:
            jobs._measure(strategy)
            self._runner.executed += jobs._runner.executed
            return jobs._record

    def _measure(self, strategy: str) -> None:
        case, parsed = self._case, parse_strategy(strategy)
        self._runner.begin(strategy)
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
        except JobFailed as failed:
            self._update_record(failure=failed.failure)
        self._update_record(devices=self._runner.devices, rare_crash=self._runner.rare_crash)
        # A mistake counts as such only on one device. If the same code works there, the strategy is to blame.
        record = self._record
        if (failure := record.failure if parsed.is_reference else record.reference_failure) and failure.is_mistake:
            self._update_record(failure=replace(failure, kind=FailureKind.SKIPPED), reference_failure=None)

    def _parts(self, setup: ReferenceSetup) -> tuple[str, ...]:
        """If they cannot be listed, the trainings will fail in the same way, and record why."""
        if self._listed_parts is None:
            self._listed_parts = self._runner.on_one_device(tasks.ListParts(), setup).value or ()
        return self._listed_parts

    def _measure_reference(self, setup: ReferenceSetup) -> None:
        found = self._runner.shared_reference(tasks.TrainReference(), setup)
        self._update_record(exact=Trial(found.reference), rough_step_seconds=found.step_seconds)
        if found.reference.neutralised or found.reference.random_left or found.reference.left_on:
            self._update_record(
                as_written=Trial(
                    self._runner.shared_reference(tasks.TrainReference(), setup, as_written=True).reference
                )
            )
        if found.has_outputs:
            self._update_record(outputs=self._runner.shared_reference(tasks.ExpectOutputs(), setup))
        self._measure_for_other_stacks(setup)
        if found.has_equalities:
            self._keep_equalities(self._runner.shared_reference(tasks.CheckEqualities(), setup))
        if self._runs_as_it_is:
            self._keep_as_it_is(self._as_it_is_on_one_device(setup, found))

    @property
    def _runs_as_it_is(self) -> bool:
        return bool(self._case.own_file) and not self._alteration.only_replayed

    def _as_it_is_on_one_device(self, setup: ReferenceSetup, found: TrainedReference) -> SeenAsItIs:
        """Without a real input only the memory is watched, for which the reference's traced model serves."""
        task = tasks.RunAsItIs(self._case.builds_many_models)
        try:
            return self._runner.shared_reference(task, setup, as_written=found.has_real_input)
        except JobFailed:
            if found.has_real_input:
                raise
            return SeenAsItIs(None, ())

    def _keep_as_it_is(self, seen: SeenAsItIs) -> None:
        self._update_record(real_input=seen.arrivals and real_input.summarise(seen.arrivals), growth=seen.growth)

    def _measure_as_it_is(self, setup: ReferenceSetup) -> None:
        """Gives the strategy the user's real input. A failure that one device has too is left to the `single` case."""
        if not self._runs_as_it_is or parse_strategy(self._record.strategy).kind == PARAMETER_SERVER:
            return
        with contextlib.suppress(JobFailed):
            found = self._runner.shared_reference(tasks.TrainReference(), setup)
            if found.has_real_input and (arrivals := self._as_it_is_on_one_device(setup, found).arrivals):
                self._update_record(reference_real_input=real_input.summarise(arrivals))
        if self._record.reference_real_input:
            self._keep_as_it_is(self._runner.under_strategy(tasks.RunAsItIs(), setup, as_written=True))

    def _measure_for_other_stacks(self, setup: ReferenceSetup) -> None:
        """Trains the reference once more if it has left something on that would differ on another stack."""
        if not self._runner.shared_reference(tasks.TrainReference(), setup).reference.left_on:
            return
        setup = replace(setup, for_other_stacks=True)
        found = self._runner.shared_reference(tasks.TrainReference(), setup)
        self._update_record(for_other_stacks=Trial(found.reference))
        if found.has_outputs:
            self._update_record(outputs_for_other_stacks=self._runner.shared_reference(tasks.ExpectOutputs(), setup))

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
        except JobFailed as failed:
            if not failed.on_one_device:
                raise
            self._update_record(reference_failure=failed.failure)
            if law:
                reason = f"there is no plain run to compare with: {failed.failure.message or failed.failure.reason}"
                self._update_record(failure=_skipped(reason), reference_failure=None)
            elif not failed.failure.is_mistake:
                task = tasks.TrainWithoutReference(with_after_fit=failed.failure.phase == Phase.AFTER_FIT)
                self._runner.under_strategy(task, setup, as_written=True)

    def _on_the_same_device(self, setup: ReferenceSetup) -> ReferenceSetup:
        """Moves the reference to the CPU if the case runs there for want of enough GPUs.

        It raises if the case is skipped, such as for lack of devices, since a large reference could take hours.
        """
        reply = self._runner.alone(tasks.SetUp(), self._record.strategy, setup)
        if reply.failure and reply.failure.kind == FailureKind.SKIPPED:
            raise JobFailed(reply.failure, on_one_device=False)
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
        return self._runner.alone(tasks.UsesXla(), strategy, setup).value is False

    def _measure_fidelity(self, setup: ReferenceSetup) -> None:
        found = self._runner.shared_reference(tasks.TrainReference(), setup)
        if found.reference.xla and self._needs_reference_without_xla(setup):
            setup = replace(setup, strategy=f"{setup.strategy}+{NO_XLA}")
        exact = self._trial(setup)
        self._update_record(exact=exact)
        self._measure_for_other_stacks(setup)
        self._excuse_by_splitting(setup, exact)
        if exact.reference.neutralised or exact.reference.random_left:
            self._measure_as_written(setup)
        if self._runs_one_program and parse_strategy(self._record.strategy).workers > 1:
            self._update_record(
                unseeded_spread=self._runner.under_strategy(tasks.TrainUnaided(), setup, as_written=True).spread
            )
        if found.has_outputs:
            self._runner.shared_reference(tasks.ExpectOutputs(), setup)
            self._update_record(outputs=self._runner.under_strategy(tasks.CheckOutputs(), setup))
        if found.has_equalities:
            self._keep_equalities(self._runner.under_strategy(tasks.CheckEqualities(), setup))
        self._measure_as_it_is(setup)

    def _measure_law(self, law: Law, setup: ReferenceSetup) -> None:
        """Compares the steps and the figures. The training as written and after_fit() are left to the other cases."""
        strategy = parse_strategy(self._record.strategy)
        if reason := self._runner.shared_reference(tasks.FindReasonAgainst(law), setup):
            raise JobFailed(_skipped(reason), on_one_device=False)
        plain = self._runner.shared_reference(tasks.TrainReference(), setup)
        if plain.reference.xla and self._needs_reference_without_xla(setup):
            setup = replace(setup, strategy=f"{setup.strategy}+{NO_XLA}")
        is_split = not self._runs_one_program and (strategy.replicas > 1 or strategy.kind == TPU)
        setup = setup.for_law(law, plain.reference, sees_whole_batches=not is_split)
        self._update_record(exact=(exact := self._trial(setup)))
        self._excuse_by_splitting(setup, exact)
        if law is Law.RELOAD and plain.has_equalities:
            self._keep_equalities(self._runner.under_strategy(tasks.CheckEqualities(), setup))

    def _excuse_by_splitting(self, setup: ReferenceSetup, exact: Trial) -> None:
        """If the replicas differ from one device by design, compares them with a reference that splits each batch."""
        replicas = self._runner.replicas
        if self._alteration.first_look:
            return
        if replicas == 1 or self._runs_one_program or not differs_from_reference(exact, replicas):
            return
        try:
            coupling = self._runner.shared_reference(tasks.FindCoupling(), setup)
            self._update_record(coupling=coupling)
            if coupling.is_by_design and self._splitting_matters(setup, exact):
                self._update_record(split=self._trial(replace(setup, batch_parts=replicas)))
        except JobFailed as failed:  # if splitting fails, the case is judged against the plain reference
            if failed.failure.may_be_caused_by_machine:
                raise

    def _measure_as_written(self, setup: ReferenceSetup) -> None:
        """Trains with randomness left on.

        If the model ends up worse than the reference's, repeats that from other seeds.
        """

        def run(seed: int) -> Run:
            return self._with_evaluation(
                self._runner.under_strategy(tasks.Train(seed), setup, as_written=True), setup, True
            )

        trial = Trial(
            self._runner.shared_reference(tasks.TrainReference(), setup, as_written=True).reference, run(SEED)
        )
        self._update_record(as_written=trial)
        if not self._alteration.first_look and random_shortfall(trial):
            self._update_record(
                as_written=replace(trial, repeats=tuple(run(seed).on_one_device for seed in OTHER_SEEDS))
            )

    def _trial(self, setup: ReferenceSetup) -> Trial:
        if parse_strategy(self._record.strategy).law in CHECKPOINT_LAWS:
            self._runner.shared_reference(tasks.TrainReference(), setup)
            self._runner.under_strategy(tasks.TrainFirstEpoch(), setup)
        return self._train_with_restarts(setup, lambda task: self._runner.under_strategy(task, setup))

    def _splitting_matters(self, setup: ReferenceSetup, exact: Trial) -> bool:
        """Whether training on one device gives another result when each batch is split as the replicas split it."""
        replicas = self._runner.replicas

        def split_job(task: Task[Result]) -> Result:
            reply = self._runner.alone(task, setup.strategy, setup, batch_parts=replicas)
            return self._runner.result_of(reply, setup.strategy)

        trial = self._train_with_restarts(setup, split_job)
        run = replace(trial.subject, on_one_device=exact.reference.run.on_one_device)
        return differs_from_reference(replace(trial, run=run), replicas)

    def _train_with_restarts(self, setup: ReferenceSetup, run_task: _TaskRunner) -> Trial:
        """Trains, compares the restarted steps with the reference's, and rechecks the doubtful ones.

        `run_task` runs the tasks of the training that is being tested.
        """
        reference = self._runner.shared_reference(tasks.TrainReference(), setup).reference
        trained = run_task(tasks.Train())
        self._update_record(rough_step_seconds=self._record.rough_step_seconds or trained.step_seconds)
        if trained.equalities or trained.lost_state:
            self._update_record(equalities=trained.equalities, lost_state=trained.lost_state)
        run = self._with_evaluation(trained, setup, False)
        noise = (
            {}
            if all(each.agrees for each in trained.steps)
            else self._runner.shared_reference(tasks.MeasureStepNoise(), setup)
        )
        trial = Trial(reference, run, with_noise(trained.steps, noise))
        if not self._alteration.first_look and (steps := steps_to_recheck(trial)):
            noise = self._runner.result_of(
                self._runner.on_one_device(tasks.PrepareRecheck(steps), setup), setup.strategy
            )
            trial = replace(trial, rechecks=with_noise(run_task(tasks.Recheck()), noise))
        return trial

    def _with_evaluation(self, trained: TrainedRun, setup: ReferenceSetup, as_written: bool) -> Run:
        """Returns the run with the figures that its trained weights give on one device.

        If the strategy did not call evaluate() itself, as in a custom loop, these figures stand in for its own too.
        """
        figures = self._runner.result_of(
            self._runner.on_one_device(tasks.Evaluate(), setup, as_written=as_written), setup.strategy
        )
        run = replace(trained.run, on_one_device=figures)
        if trained.evaluated:
            return run
        return replace(run, evaluated=figures, peers=tuple(replace(peer, evaluated=figures) for peer in run.peers))

    def _keep_equalities(self, equalities: tuple[Equality, ...]) -> None:
        self._update_record(equalities=tuple(replace(each, error=scrub_text(each.error, [])) for each in equalities))

    def _update_record(self, **fields: Any) -> None:
        self._record = replace(self._record, **fields)
