"""Carries out the tasks of one session, in the process of one worker."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from distbench.backends import active_framework
from distbench.core.errors import WorkloadError
from distbench.core.schema import Devices, Timing
from distbench.core.strategies import parse_strategy
from distbench.runtime import tasks
from distbench.runtime.backend_guard import BackendGuard
from distbench.runtime.fidelity import coupling, must_equal, outputs, reference, restoring, strategy_run, unaided
from distbench.runtime.laws.table import reason_against
from distbench.runtime.loading import load_workloads, mistake_in
from distbench.runtime.members import list_members
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.runtime.programs.loading import load_program, protect_files
from distbench.runtime.protocol import Job, stack_folder
from distbench.runtime.training import drawing, suspects
from distbench.runtime.training.as_it_is import run_as_it_is
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.runtime.training.timing import time_steps
from distbench.runtime.training.trainer import Trainer
from distbench.workload import Workload, defines, has_parts, strategies_of, tier_of


def perform(
    job: Job[Any],
    heartbeat: Heartbeat,
    report_devices: Callable[[Devices], None],
    send_result: Callable[[object], Job[Any]],
) -> NoReturn:
    """Runs the first job and all that follow, until the process is killed.

    `send_result` sends one job's result to the watchdog, waits for the next job and returns it.
    """
    guard = BackendGuard()

    def answer(result: object) -> Job[Any]:
        guard.check()
        return send_result(result)

    def report_timing(timing: Timing) -> tasks.TimeSteps:
        task = answer(timing).task
        assert isinstance(task, tasks.TimeSteps)
        return task

    if job.program:
        protect_files(job)
    while isinstance(job.task, tasks.Describe) and not job.program:
        job = answer(_describe(load_workloads(job.file)))
    while isinstance(job.task, tasks.ListMembers):
        job = answer(list_members(job.file))
    framework, strategy = active_framework(), parse_strategy(job.strategy)
    devices, build_distribution = framework.set_up_devices(strategy, heartbeat.worker or 0, job.slot)
    report_devices(devices)
    framework.prepare_for_training(job.scratch if job.scratch.is_absolute() else stack_folder())

    def load() -> type[Workload]:
        return (load_program(job, heartbeat) if job.program else load_workloads(job.file))[job.workload]

    while isinstance(job.task, tasks.Describe):  # a script has to run for that, and so needs its devices
        job = answer(_describe(load_program(job, heartbeat)))
    if isinstance(job.task, tasks.StartTiming):
        time_steps(Trainer(job, load, build_distribution, heartbeat), report_timing, on_cpu="CPU" in devices.kind)
    framework.prepare_for_comparing(is_reference=job.strategy == strategy.reference)
    np.seterr(all="ignore")  # NaN or infinite weights are a result to report, and need no warning
    trainer = Trainer(job, load, build_distribution, heartbeat)
    if mistake := mistake_in(type(trainer.workload)):  # asv trains a workload without having it described
        raise WorkloadError(mistake)
    while True:
        task = trainer.job.task
        trainer.job = answer(_HANDLERS[type(task)](trainer, **vars(task)))


def _describe(workloads: Mapping[str, type[Workload]]) -> tuple[tasks.DeclaredWorkload, ...]:
    return tuple(
        tasks.DeclaredWorkload(
            name,
            strategies_of(cls),
            tuple(cls.requires),
            tier_of(cls),
            may_write=any(defines(cls, each) for each in ("callbacks", "after_fit", "must_equal")),
            mistake=mistake_in(cls),
            has_parts=has_parts(cls),
            not_tested=cls.not_tested if issubclass(cls, ProgramWorkload) else (),
            builds_many_models=issubclass(cls, ProgramWorkload) and cls.builds_many_models,
        )
        for name, cls in workloads.items()
    )


def _train_without_reference(trainer: Trainer, with_after_fit: bool) -> None:
    model = trainer.build()
    trainer.fit(model)
    if not trainer.uses_custom_loop:
        trainer.evaluate(model)
    if with_after_fit:
        trainer.after_fit(model)


# Each handler takes the trainer, and the fields of its task as keyword arguments.
_HANDLERS: dict[type[tasks.Task[Any]], Callable[..., object]] = {
    tasks.SetUp: lambda trainer: None,
    tasks.TrainReference: reference.train_reference,
    tasks.Train: strategy_run.train,
    tasks.TrainFirstEpoch: strategy_run.train_first_epoch,
    tasks.FindReasonAgainst: reason_against,
    tasks.CheckEqualities: must_equal.check_equalities,
    tasks.ListParts: lambda trainer: trainer.parts,
    tasks.TrainUnaided: unaided.train_unaided,
    tasks.Evaluate: reference.evaluate,
    tasks.MeasureStepNoise: reference.step_noise,
    tasks.PrepareRecheck: reference.prepare_recheck,
    tasks.Recheck: strategy_run.recheck,
    tasks.ExpectOutputs: outputs.expect_outputs,
    tasks.CheckOutputs: outputs.check_outputs,
    tasks.UsesXla: lambda trainer: bool(trainer.build().jit_compile),
    tasks.FindCoupling: coupling.find_coupling,
    tasks.ListSuspects: suspects.list_suspects,
    tasks.DrawData: drawing.draw_data,
    tasks.RunAsItIs: run_as_it_is,
    tasks.SaveModel: restoring.save_model,
    tasks.RestoreModels: restoring.restore_models,
    tasks.TrainWithoutReference: _train_without_reference,
    tasks.Fit: lambda trainer: trainer.fit(trainer.build()),
}
