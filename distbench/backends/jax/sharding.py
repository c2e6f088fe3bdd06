"""Compares how a model's variables lie on the devices with what a layout asks for.

It reads the layout itself and does not ask Keras, because Keras ignores in silence a key that it does not match.
"""

import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.framework import Layout
from distbench.core.errors import Skip
from distbench.core.schema import Misplacement
from distbench.core.strategies import BATCH_AXIS, MODEL_AXIS, Strategy

# A record keeps this many of each sort, which is enough to show the pattern.
_MOST_KEPT = 8


def require_fit(model: Any, layout: Layout, strategy: Strategy) -> None:
    """Raises Skip if the layout asks for a split that no release could make of this model's weights."""
    lengths = {None: 1, BATCH_AXIS: strategy.replicas // strategy.model_parts, MODEL_AXIS: strategy.model_parts}
    shapes = {each.path: tuple(each.shape) for each in model.weights}
    for key, axes in layout.items():
        parts = tuple(lengths[axis] for axis in axes)
        for path in _matches(key, list(shapes)):
            shape = shapes[path]
            if len(parts) > len(shape) or any(size % count for size, count in zip(shape, parts, strict=False)):
                raise Skip(f"the layout's `{key}` cannot split {path}, of shape {shape}, into {parts} equal parts")


def misplaced(model: Any, layout: Layout, keras_mesh: Any) -> tuple[Misplacement, ...]:
    """The keys that match nothing, and the weights and slots that are not split as asked."""
    weights = list(model.weights)
    slots = [variable for each in keras_compat.optimizers(model) for variable in each.variables]
    paths = [each.path for each in weights + slots]
    key_of = {path: key for key in layout for path in _matches(key, paths)}
    outputs = [f"{getattr(layer, 'path', None) or layer.name}/output" for layer in keras_compat.layers(model)]
    unmatched = [Misplacement(key) for key in layout if not _matches(key, paths + outputs)]
    mesh = jax.sharding.Mesh(
        np.reshape(jax.devices()[: keras_mesh.devices.size], keras_mesh.shape), keras_mesh.axis_names
    )

    def check(variable: Any, key: str | None, *, is_slot: bool) -> Iterator[Misplacement]:
        if key is None or len(layout[key]) > len(shape := tuple(variable.shape)):
            return
        asked = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*layout[key]))
        found = variable.value.sharding
        if not found.is_equivalent_to(asked, len(shape)):
            yield Misplacement(key, variable.path, is_slot, asked.shard_shape(shape), found.shard_shape(shape))

    wrong_weights = [found for each in weights for found in check(each, key_of.get(each.path), is_slot=False)]
    # The slots of a misplaced weight only follow it.
    right = [each for each in weights if all(each.path != found.variable for found in wrong_weights)]
    wrong_slots = [
        found
        for slot in slots
        if (weight := _weight_of(slot, weights)) is None or any(weight is each for each in right)
        for found in check(slot, key_of.get(slot.path if weight is None else weight.path), is_slot=True)
    ]
    return tuple(each for sort in (unmatched, wrong_weights, wrong_slots) for each in sort[:_MOST_KEPT])


def _matches(key: str, paths: list[str]) -> list[str]:
    """The paths that a key means: those that it matches whole, or if there are none, those that it matches in part."""
    whole = [path for path in paths if path == key or re.fullmatch(key, path)]
    return whole or [path for path in paths if re.search(key, path)]


def _weight_of(slot: Any, weights: list[Any]) -> Any:
    """The weight that a slot belongs to, or None. Keras names a slot after its weight's path."""
    name = slot.path.rpartition("/")[2]
    named = [each for each in weights if each.shape == slot.shape and name.startswith(each.path.replace("/", "_"))]
    return max(named, key=lambda each: len(each.path), default=None)
