"""The tasks that run under the strategy: its whole training, and single steps restarted from the reference's state."""

from dataclasses import replace
from pathlib import Path

from distbench.runtime.fidelity.own_rounding import without_own_rounding
from distbench.runtime.fidelity.restarts import Restarts
from distbench.runtime.fidelity.trace import Trace, summarise, trace_path, train_with_trace
from distbench.runtime.fidelity.updates import ComparedStep
from distbench.runtime.tasks import SEED, TrainedRun
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import start_from
from distbench.runtime.training.trainer import Trainer


def train(trainer: Trainer, seed: int) -> TrainedRun:
    """Trains under the strategy, and compares the whole training and the saved steps with the reference's.

    Saved steps that did not agree during the training are then restarted from the reference's state.
    """
    job = trainer.job
    expected: Trace = load(trace_path(job))
    restarts = Restarts(job.scratch / "restarts", trainer.law.steps_taken)

    model = trainer.build(seed)
    so_far = load(_first_epoch_path(trainer)) if trainer.law.steps_taken else None
    if seed == SEED and not so_far:
        start_from(model, expected.initial)
    around = () if job.as_written else restarts.compare_without_restart(restarts.steps)
    trace = train_with_trace(trainer, model, seed=seed, around=around, so_far=so_far)
    counts, lost_state = trainer.law.equalities, trainer.law.lost_state
    misplaced = trainer.distribution.misplaced(model)
    if not trainer.heartbeat.worker:
        save(job.scratch / "to-evaluate", trace.final)
    evaluated = {} if trainer.uses_custom_loop else trainer.evaluate(model)

    # Step 1 is never restarted: it needs a fresh optimizer, and it has already started from the reference's state.
    restarts.results = {step: each for step, each in restarts.results.items() if step == 1 or each.agrees}
    to_restart = set() if job.as_written else restarts.steps - restarts.results.keys() - {1}
    # Workers must take the same steps, or one would wait for the others for ever.
    if trainer.strategy.workers > 1 and not job.as_written and trainer.distribution.on_any_worker(bool(to_restart)):
        to_restart = restarts.steps - {1}
    if to_restart:
        trainer.fit_around(model, restarts.restart_and_compare(to_restart))
    steps = without_own_rounding(trainer, restarts.folder, (each for _, each in sorted(restarts.results.items())))
    run = replace(
        summarise(trace, expected, evaluated, {}), misplaced=misplaced, reordered=bool(trainer.order_of_parts)
    )
    return TrainedRun(
        run, not trainer.uses_custom_loop, steps, tuple(trace.sketches), trace.step_seconds, counts, lost_state
    )


def train_first_epoch(trainer: Trainer) -> None:
    """Trains until the law stops the training and saves it, and keeps the trace for `train` to go on with."""
    model = trainer.build()
    start_from(model, load(trace_path(trainer.job)).initial)
    save(_first_epoch_path(trainer), train_with_trace(trainer, model))


def _first_epoch_path(trainer: Trainer) -> Path:
    return trainer.job.scratch / f"first-epoch-{trainer.job.strategy}-{trainer.heartbeat.worker or 0}"


def recheck(trainer: Trainer) -> tuple[ComparedStep, ...]:
    """Restarts under the strategy the steps that `reference.prepare_recheck` has saved."""
    restarts = Restarts(trainer.job.scratch / "rechecks", trainer.law.steps_taken)
    if restarts.steps:
        trainer.fit_around(trainer.build(), restarts.restart_and_compare(restarts.steps))
    return without_own_rounding(trainer, restarts.folder, restarts.results.values())
