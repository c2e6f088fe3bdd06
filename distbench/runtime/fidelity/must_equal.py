"""Runs a workload's must_equal() on a model that has the reference's trained state."""

import math
from typing import Any

import keras

from distbench.backends import keras_compat
from distbench.core.errors import WorkloadError
from distbench.core.failures import describe_exception
from distbench.core.schema import Equality
from distbench.runtime.fidelity.equalities import compare
from distbench.runtime.training.handover import load
from distbench.runtime.training.state import FIXED, TRAINABLE, write_state
from distbench.runtime.training.trainer import Trainer


def check_equalities(trainer: Trainer) -> tuple[Equality, ...]:
    """The model has traced no step, so that nothing is switched off in whatever must_equal() runs."""
    model, trained = trainer.build(), load(trainer.job.scratch / "trained")
    if type(model).train_step is keras.Model.train_step and not trainer.uses_custom_loop:
        with trainer.distribution.scope():
            keras_compat.build_optimizer(model.optimizer, model.trainable_weights)
    else:  # only the workload's own step knows which variables each optimizer is for
        trained = {key: value for key, value in trained.items() if key[0] in (TRAINABLE, FIXED)}
    write_state(model, trained)
    pairs = trainer.must_equal(model)
    if not isinstance(pairs, dict):
        raise WorkloadError(f"must_equal() must return a dict such as {{name: (got, expected)}}, not {_kind(pairs)}")
    return tuple(_compare_pair(str(name), pair) for name, pair in pairs.items())


def _compare_pair(name: str, pair: Any) -> Equality:
    if isinstance(pair, Exception):
        return Equality(name, math.inf, error=describe_exception(pair, for_reading=True))
    if not (isinstance(pair, tuple | list) and len(pair) in (2, 3)):
        raise WorkloadError(f"must_equal() must give {name!r} as (got, expected), not as {_kind(pair)}")
    try:
        if any(each is None for each in pair):
            raise TypeError
        return compare(name, pair[0], pair[1], *map(float, pair[2:]))
    except (TypeError, ValueError):
        raise WorkloadError(f"must_equal() gave {name!r} something other than numbers or arrays of numbers") from None


def _kind(value: object) -> str:
    return f"a {type(value).__name__} of {len(value)}" if isinstance(value, tuple | list) else type(value).__name__
