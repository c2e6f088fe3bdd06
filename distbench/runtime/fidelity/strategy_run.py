"""The tasks that run under the strategy: its whole training, and single steps restarted from the reference's state."""

from distbench.runtime.fidelity.restarts import Restarts
from distbench.runtime.fidelity.trace import Trace, follow, summarise, trace_path
from distbench.runtime.fidelity.updates import Compared
from distbench.runtime.tasks import SEED, TrainedRun
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import start_from
from distbench.runtime.training.trainer import Trainer


def train(trainer: Trainer, seed: int) -> TrainedRun:
    job = trainer.job
    expected: Trace = load(trace_path(job))
    restarts = Restarts(job.scratch / "restarts")

    model = trainer.build(seed)
    if seed == SEED:
        start_from(model, expected.initial)
    trace = follow(trainer, model, seed=seed, around=() if job.as_written else restarts.follow(restarts.steps))
    if not trainer.heartbeat.worker:
        save(job.scratch / "to-evaluate", trace.final)
    evaluated = {} if trainer.loops else trainer.evaluate(model)

    # Only a fresh optimizer can take step 1, and it did start from the reference's state.
    restarts.results = {step: each for step, each in restarts.results.items() if step == 1 or each.agrees}
    again = set() if job.as_written else restarts.steps - restarts.results.keys() - {1}
    # Workers must take the same steps, or one would wait for the others for ever.
    if trainer.variants.workers > 1 and not job.as_written and trainer.distribution.on_any_worker(bool(again)):
        again = restarts.steps - {1}
    if again:
        trainer.fit_around(model, restarts.check(again))
    steps = tuple(each for _, each in sorted(restarts.results.items()))
    run = summarise(trace, expected, evaluated, {})
    return TrainedRun(run, not trainer.loops, steps, tuple(trace.sketches), trace.step_seconds)


def recheck(trainer: Trainer) -> tuple[Compared, ...]:
    restarts = Restarts(trainer.job.scratch / "rechecks")
    if restarts.steps:
        trainer.fit_around(trainer.build(), restarts.check(restarts.steps))
    return tuple(restarts.results.values())
