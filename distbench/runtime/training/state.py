"""Reads, writes and nudges a model's weights and optimizer state."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from distbench.backends import active_framework, keras_compat
from distbench.backends.framework import Variable
from distbench.backends.seeding import Streams
from distbench.core.schema import ReplicaSpread
from distbench.runtime.fidelity.updates import Key

# The owners, in a `Key`, of a model's trainable and non-trainable weights.
TRAINABLE = "weights"
FIXED = "other weights"

# The attribute that marks an optimizer to which the law `accumulate` has added that many accumulation steps.
ADDED_ACCUMULATION = "_distbench_accumulation"

State = dict[Key, Any]
"""The values of a model's variables, as NumPy arrays."""


@dataclass(frozen=True)
class ModelVariable:
    """A numeric variable of a model or of one of its optimizers."""

    key: Key
    name: str
    values: Variable

    @property
    def kind(self) -> str:
        """The group of variables with comparable sizes that it belongs to, such as "weights" or "momentum"."""
        owner = self.key[0]
        return owner if owner in (TRAINABLE, FIXED) else self.name.replace("/", "_").rpartition("_")[2]

    def read(self) -> Any:
        """The value on the first replica."""
        return next(self.values.read_replicas())


class _WholeSteps(Variable):
    """Shows a counter of the parts of batches as a counter of whole batches."""

    def __init__(self, counter: Variable, parts: int) -> None:
        self._counter, self._parts = counter, parts

    def read_replicas(self) -> Iterator[Any]:
        return (np.asarray(each // self._parts) for each in self._counter.read_replicas())

    def assign(self, value: Any) -> None:
        self._counter.assign(value * self._parts)


def model_variables(model: Any, *, optimizer: bool = True) -> Iterator[ModelVariable]:
    """Yields the model's numeric variables, followed by those of its optimizers if `optimizer` is set."""
    framework = active_framework()
    owners = {TRAINABLE: model.trainable_weights, FIXED: model.non_trainable_weights}
    counted_in_parts = {}
    for number, each in enumerate(keras_compat.optimizers(model) if optimizer else ()):
        variables = framework.optimizer_variables(each)
        if parts := vars(each).get(ADDED_ACCUMULATION):  # it is shown as the plain optimizer that it must equal
            counter, variables = keras_compat.without_accumulators(each, variables)
            counted_in_parts[id(counter)] = parts
        owners[f"optimizer {number}"] = variables
    for owner, variables in owners.items():
        for index, variable in enumerate(variables):
            if values := framework.variable(variable):
                if id(variable) in counted_in_parts:
                    values = _WholeSteps(values, counted_in_parts[id(variable)])
                yield ModelVariable((owner, index), keras_compat.variable_name(variable), values)


def read_state(model: Any, *, optimizer: bool = True) -> State:
    """Copies the value that each variable has on the first replica."""
    return {variable.key: variable.read() for variable in model_variables(model, optimizer=optimizer)}


def write_state(model: Any, state: State) -> None:
    """Writes the state to every replica. Variables that `state` lacks stay as they are."""
    for variable in model_variables(model):
        if variable.key in state:
            variable.values.assign(state[variable.key])


def start_from(model: Any, weights: State) -> None:
    """Gives a new model these initial weights, but writes only those that differ.

    A new model usually has them already. Writing them all would hide a fault in which the replicas start out different.
    """
    own = read_state(model, optimizer=False)
    write_state(model, {key: value for key, value in weights.items() if not np.array_equal(value, own.get(key, ()))})


def nudged(state: State, size: float) -> State:
    """Returns the state with each trainable weight moved up or down by the share `size` of its value.

    The directions are random but fixed, so `-size` moves each weight the opposite way.
    """
    streams = Streams(seed=1)
    return {
        key: (value * (1 + size * streams.signs(value.shape))).astype(value.dtype) if key[0] == TRAINABLE else value
        for key, value in state.items()
    }


def trainable(state: State) -> State:
    """The part of a state that holds the trainable weights."""
    return {key: value for key, value in state.items() if key[0] == TRAINABLE}


def l2_norm(array: Any) -> float:
    """The Euclidean norm of all of an array's values, computed in float64."""
    flat = np.asarray(array, "float64").ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat)))  # avoids BLAS, whose threads compete with TensorFlow's


def safe_ratio(part: float, whole: float) -> float:
    """Returns `part / whole`, except that 0 / 0 is 0 and anything else divided by 0 is infinite."""
    return 0.0 if part == 0 else part / whole if whole else float("inf")


def distance(one: State, other: State, owner: str = TRAINABLE) -> float:
    """The Euclidean distance between two states, over the variables of one owner."""
    return l2_norm([l2_norm(value - other[key]) for key, value in one.items() if key[0] == owner])


def replica_spread(model: Any, initial: State, step: int) -> ReplicaSpread | None:
    """Measures how far apart the weights of this process's replicas are. It returns None if they are identical."""
    distances, moved = {}, []
    for variable in model_variables(model, optimizer=False):
        first, *others = variable.values.read_replicas()
        moved.append(l2_norm(first - initial.get(variable.key, first)))
        differing = [other for other in others if not np.array_equal(first, other, equal_nan=True)]
        if differing:
            distances[variable.name] = float(np.max([l2_norm(other - first) for other in differing]))
    if not distances:
        return None
    return ReplicaSpread(
        step, safe_ratio(l2_norm(list(distances.values())), l2_norm(moved)), max(distances, key=distances.__getitem__)
    )
