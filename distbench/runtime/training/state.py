"""Reads, writes and nudges a model's weights and optimizer state."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from distbench.backends import active_framework, keras_compat
from distbench.backends.framework import Variable
from distbench.backends.seeding import Streams
from distbench.core.schema import Spread
from distbench.runtime.fidelity.updates import Key

TRAINABLE = "weights"
FIXED = "other weights"

State = dict[Key, Any]


@dataclass(frozen=True)
class ModelVariable:
    key: Key
    name: str
    values: Variable

    @property
    def kind(self) -> str:
        """Variables of one kind have comparable sizes: weights, or an optimizer's momentum, and so on."""
        owner = self.key[0]
        return owner if owner in (TRAINABLE, FIXED) else self.name.replace("/", "_").rpartition("_")[2]

    def read(self) -> Any:
        """The value on the first replica."""
        return next(self.values.read_replicas())


def model_variables(model: Any, *, optimizer: bool = True) -> Iterator[ModelVariable]:
    framework = active_framework()
    owners = {TRAINABLE: model.trainable_weights, FIXED: model.non_trainable_weights}
    if optimizer:
        owners |= {
            f"optimizer {n}": framework.optimizer_variables(each)
            for n, each in enumerate(keras_compat.optimizers(model))
        }
    for owner, variables in owners.items():
        for index, variable in enumerate(variables):
            if values := framework.variable(variable):
                yield ModelVariable((owner, index), keras_compat.variable_name(variable), values)


def read_state(model: Any, *, optimizer: bool = True) -> State:
    return {variable.key: variable.read() for variable in model_variables(model, optimizer=optimizer)}


def write_state(model: Any, state: State) -> None:
    """To every replica. Variables that `state` lacks stay as they are."""
    for variable in model_variables(model):
        if variable.key in state:
            variable.values.assign(state[variable.key])


def start_from(model: Any, weights: State) -> None:
    """A new model usually has them already, and writing to every replica would hide copies that start apart."""
    own = read_state(model, optimizer=False)
    write_state(model, {key: value for key, value in weights.items() if not np.array_equal(value, own.get(key, ()))})


def nudged(state: State, size: float) -> State:
    """Each trainable weight moved up or down by `size` of itself. `-size` moves each the opposite way."""
    streams = Streams(seed=1)
    return {
        key: (value * (1 + size * streams.signs(value.shape))).astype(value.dtype) if key[0] == TRAINABLE else value
        for key, value in state.items()
    }


def trainable(state: State) -> State:
    return {key: value for key, value in state.items() if key[0] == TRAINABLE}


def length(array: Any) -> float:
    flat = np.asarray(array, "float64").ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat)))  # not BLAS, whose threads would fight TensorFlow's


def share(part: float, whole: float) -> float:
    """part / whole, where nothing out of nothing is 0."""
    return 0.0 if part == 0 else part / whole if whole else float("inf")


def distance(one: State, other: State, owner: str = TRAINABLE) -> float:
    return length([length(value - other[key]) for key, value in one.items() if key[0] == owner])


def replica_spread(model: Any, initial: State, step: int) -> Spread | None:
    """None when every replica holds the very same weights."""
    apart, moved = {}, []
    for variable in model_variables(model, optimizer=False):
        first, *others = variable.values.read_replicas()
        moved.append(length(first - initial.get(variable.key, first)))
        differing = [other for other in others if not np.array_equal(first, other, equal_nan=True)]
        if differing:
            apart[variable.name] = float(np.max([length(other - first) for other in differing]))
    if not apart:
        return None
    return Spread(step, share(length(list(apart.values())), length(moved)), max(apart, key=apart.__getitem__))
