"""Tells a strategy's own 16-bit rounding from a fault, where the compiler writes another program for the strategy.

That program may add up a long sum, such as the gradient of a convolution's bias, in an order that rounds far worse than
one device's. The reference's twins cannot show that. But rounding goes away in float32, and a fault does not.
"""

from collections.abc import Iterable
from pathlib import Path

from distbench.backends import active_backend, keras_compat
from distbench.core.failures import describe_exception
from distbench.core.schema import SPACING
from distbench.runtime.fidelity.restarts import Restarts
from distbench.runtime.fidelity.updates import ALL, ComparedStep
from distbench.runtime.training.trainer import Trainer

# A long sum in bfloat16 can be 20% off. A larger gap counts even if it needs 16 bits to show.
_MOST_ROUNDING = 0.25


def without_own_rounding(trainer: Trainer, folder: Path, steps: Iterable[ComparedStep]) -> tuple[ComparedStep, ...]:
    """Restarts in float32 the steps that `folder` holds, and gives each variable the better of its two updates.

    The update of all weights together stays as it is.
    """
    steps = tuple(steps)
    if not (steps and active_backend().runs_one_program and trainer.rounding > SPACING["float32"]):
        return steps
    model, restarts = trainer.build(), Restarts(folder, trainer.law.steps_taken)
    if keras_compat.rounding(model) == SPACING["float32"]:  # only the device rounds coarsely, as a TPU does
        return steps
    try:
        keras_compat.compute_in_float32(model)
        trainer.fit_around(model, restarts.restart_and_compare(restarts.steps))
    except Exception as error:  # the model's own code may cast to the coarser dtype
        print(f"No steps in float32: {describe_exception(error)}")
    return tuple(_better_of(each, restarts.results.get(each.step, each)) for each in steps)


def _better_of(coarse: ComparedStep, exact: ComparedStep) -> ComparedStep:
    better = {
        key: exact.updates[key]
        for key, (_, update) in coarse.updates.items()
        if key != ALL and key in exact.updates and exact.updates[key][1].gap < update.gap <= _MOST_ROUNDING
    }
    return ComparedStep(coarse.step, coarse.updates | better)
