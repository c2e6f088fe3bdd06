"""Finds out what makes a workload's results depend on how a batch is split: Keras, a mask or the user's own code."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import leaves, map_arrays
from distbench.core.schema import AGREEMENT, Coupling
from distbench.runtime.training.observing import LossCall, is_own, loss_calls, own_metrics
from distbench.runtime.training.trainer import Trainer
from distbench.workload import defines

# In a dtype coarser than float32, two values are the same if they differ by no more than this many rounding units.
_ROUNDING_UNITS = 4
# A loss is tried on this many examples, together and one by one.
_MOST_EXAMPLES = 16


def find_coupling(trainer: Trainer) -> Coupling:
    """Inspects a new model, and tries Keras's own penalties and losses on the first batch, doubled and split."""
    model, batch = trainer.build(), trainer.first_batch()
    tolerance = max(AGREEMENT, _ROUNDING_UNITS * trainer.rounding)
    calls: list[LossCall] = []
    by_keras = []
    with contextlib.suppress(Exception), trainer.neutralised():  # a model with its own step may not be callable
        if _sums_activity_penalties(model, batch, tolerance):
            by_keras.append("`activity_regularizer`")
        calls = loss_calls(model, batch)
        for call in (each for each in calls if not (each.is_own or each.ignores_a_class)):
            if _depends_on_split(call, tolerance):
                by_keras.append(f"the loss `{call.name}`")
    own_code = [*_own_code(model), *(each.name for each in calls if each.is_own)]
    if defines(type(trainer.workload), "loop_step"):
        own_code.append("loop_step")
    mask = any(each.has_mask or each.ignores_a_class for each in calls)
    return Coupling(tuple(dict.fromkeys(by_keras)), mask, tuple(dict.fromkeys(own_code)))


def _depends_on_split(call: LossCall, tolerance: float) -> bool:
    """Whether the loss of a batch is neither the mean nor the sum of its examples' losses."""

    def value(start: int, stop: int) -> float:
        return float(call.loss(*map_arrays(lambda array: array[start:stop], call.arguments)))

    count = min(len(leaves(call.arguments)[0]), _MOST_EXAMPLES)
    whole, total = value(0, count), sum(value(at, at + 1) for at in range(count))
    allowed = total / count, total
    return math.isfinite(whole) and not any(math.isclose(whole, each, rel_tol=tolerance) for each in allowed)


def _sums_activity_penalties(model: Any, batch: Any, tolerance: float) -> bool:
    """Whether the activity penalty changes when every example is taken twice, which leaves any mean as it is."""
    doubled = map_arrays(lambda array: np.concatenate([array, array]), batch[0])
    [(tensors,)] = active_framework().inputs.dataset_of_batches([(doubled,)], endless=False)
    once, twice = _activity_penalty(model, batch[0]), _activity_penalty(model, tensors)
    return math.isfinite(once) and not math.isclose(once, twice, rel_tol=tolerance)


def _activity_penalty(model: Any, x: Any) -> float:
    """What the layers' activity regularizers add to the loss of a batch, apart from any other penalty."""

    def penalties() -> float:
        model(x, training=True)
        return sum(float(np.sum(each)) for each in model.losses)

    regularized = [
        (each, each.activity_regularizer) for each in keras_compat.layers(model) if each.activity_regularizer
    ]
    if not regularized:
        return 0.0
    with_them = penalties()
    for layer, _ in regularized:
        layer.activity_regularizer = None
    penalty = with_them - penalties()
    for layer, regularizer in regularized:
        layer.activity_regularizer = regularizer
    return penalty


def _own_code(model: Any) -> Iterator[str]:
    """The names of the parts of a model through which the user's own code sees a whole batch."""
    yield from (name for name in ("train_step", "compute_loss") if is_own(getattr(type(model), name)))
    for layer in keras_compat.layers(model):
        if is_own(type(layer)) or keras_compat.wraps_a_function(layer):
            yield type(layer).__name__
        yield from (type(each).__name__ for each in keras_compat.bare_operations(layer))
    yield from own_metrics(model)
