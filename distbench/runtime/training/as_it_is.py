"""The task that runs a user's workload with none of distbench's changes: on its real input, and watching its memory."""

import time
import traceback

from distbench.core.observations import Growth
from distbench.runtime.tasks import RunAsItIs, SeenAsItIs
from distbench.runtime.training import memory
from distbench.runtime.training.real_input import has_real_input, train_on_real_input
from distbench.runtime.training.trainer import Trainer


def run_as_it_is(trainer: Trainer, many_models: bool) -> SeenAsItIs:
    """Carries out `RunAsItIs`."""
    assert isinstance(trainer.job.task, RunAsItIs)
    arrivals = repeatable = None
    if has_real_input(trainer):
        model, arrivals, repeatable = train_on_real_input(trainer)
    else:
        model = trainer.untrained_model()
    growth: list[Growth] = []
    if trainer.strategy.workers > 1:  # each worker would decide by its own clock how many steps to take
        return SeenAsItIs(arrivals, ())
    try:
        if repeatable:
            began = time.perf_counter()
            trainer.fit_as_given(model, repeatable | {"initial_epoch": 0, "epochs": 1})
            repeatable = repeatable if time.perf_counter() - began < memory.LONGEST_REAL_EPOCH_SECONDS else None
        growth += memory.watch_epochs(trainer, model, repeatable)
        del model
        growth += memory.watch_models(trainer) if many_models else ()
    except Exception:  # these trainings are longer than the user's own, whose callbacks need not allow for that
        traceback.print_exc()
    return SeenAsItIs(arrivals, tuple(growth))
