"""What the checks share."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from ...backends import on_jax, tensorflow
from ..examples import seeded_weights
from ..members import Member

Pair = tuple[Any, ...]
"""What Keras gave, what is expected, and optionally an absolute tolerance."""


@dataclass(frozen=True)
class Check:
    part: str
    name: str
    """It starts with the part's name, and says what is compared."""
    run: Callable[[], Pair]
    """If it expects None, there is no formula, and only other stacks can be its witnesses."""
    across_stacks: bool = False
    """Whether what Keras gave is also compared with other stacks."""


def check(member: Member, what: str, run: Callable[..., Pair], *more: Any, across_stacks: bool = False) -> Check:
    """A check that calls `run` with the member and any further arguments."""
    return Check(member.name, f"{member.label}: {what}", lambda: run(member, *more), across_stacks)


def check_of_part(part: str, what: str, run: Callable[..., Pair], *more: Any, across_stacks: bool = False) -> Check:
    """A check of something that is no member, which calls `run` with the further arguments."""
    return Check(part, f"{part}: {what}", lambda: run(*more), across_stacks)


def tensor(array: Any) -> Any:
    return keras.ops.convert_to_tensor(array) if hasattr(keras, "ops") else tensorflow("Keras 2").constant(array)


def flat(*values: Any) -> Any:
    """All the numbers of tensors, variables and lists of them, in one float64 array."""
    arrays = [
        flat(*each) if isinstance(each, list | tuple) else np.ravel(each.numpy() if hasattr(each, "numpy") else each)
        for each in values
    ]
    return np.concatenate([[], *arrays]).astype("float64")


def nearest(got: Any, readings: list[Any]) -> Pair:
    """Pairs a result with the closest of the readings that the docs allow."""
    return got, min(readings, key=lambda each: float(np.linalg.norm(got - each)))


def from_config(original: Any) -> Any:
    """A copy by way of the config, as a saved model holds it."""
    return keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(original))


def seed_weights(layer: Any, label: str) -> None:
    weights = [each for each in layer.weights if "float" in str(each.dtype)]
    for weight, value in zip(
        weights, seeded_weights([np.asarray(each.numpy()) for each in weights], label), strict=True
    ):
        weight.assign(value)


def gradient(function: Callable[[Any], Any], at: Any) -> Any:
    """The gradient of the sum of a function's values."""
    if on_jax():
        import jax

        return jax.grad(lambda x: function(x).sum())(tensor(at))
    x = tensor(at)
    with tensorflow("a gradient tape").GradientTape() as tape:
        tape.watch(x)
        values = function(x)
    return tape.gradient(values, x, unconnected_gradients="zero")


def traced(function: Callable[..., Any], *arrays: Any) -> Any:
    """Calls a function as TensorFlow's fit() would: in a graph, and without knowing the size of the batch."""
    tf = tensorflow("tf.function")
    signature = [tf.TensorSpec((None, *each.shape[1:]), each.dtype) for each in arrays]
    return tf.function(function, input_signature=signature)(*arrays)


class WithMask(keras.layers.Layer):
    """Gives its input a mask, as an Embedding does, but leaves the masked values as they are."""

    def __init__(self, mask: Any) -> None:
        super().__init__()
        self.given = lambda: tensor(mask)

    def call(self, x: Any) -> Any:
        return x * 1

    def compute_mask(self, x: Any, mask: Any = None) -> Any:
        return self.given()


Scope = Callable[[], contextlib.AbstractContextManager[Any]]
"""Gives the context in which a check builds its models."""


def scope_of(model: Any) -> Scope:
    """On JAX, the distribution holds for the whole process."""
    return contextlib.nullcontext if on_jax() else model.distribute_strategy.scope


def batches(x: Any, y: Any, size: int) -> dict[str, Any]:
    """The arguments that give fit() these arrays in order. Keras would trace a pipeline for them on TensorFlow."""
    if on_jax():
        return {"x": x, "y": y, "batch_size": size, "shuffle": False, "verbose": 0}
    return {
        "x": tensorflow("tf.data").data.Dataset.from_tensor_slices((x, y)).batch(size),
        "shuffle": False,
        "verbose": 0,
    }


def replicas_of(model: Any) -> int:
    if not on_jax():
        return int(model.distribute_strategy.num_replicas_in_sync)
    distribution = keras.distribution.distribution()
    return 1 if distribution is None else int(np.size(distribution.device_mesh.devices))
