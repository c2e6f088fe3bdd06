"""Each way to save a model, and the layers whose state is a vocabulary or a statistic. The outputs must come back."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...backends import on_jax
from ..examples import normal
from .base import Check, Pair, check_of_part, flat, seed_weights, tensor

_TEXTS = np.array([["red green"], ["green blue green"], ["blue"]])
_MODES = ("int", "multi_hot", "count", "tf_idf")


def checks() -> Iterator[Check]:
    ways = {".keras": _whole, ".h5": _whole, ".weights.h5": _weights}
    if "max_shard_size" in inspect.signature(keras.Model.save_weights).parameters:
        ways[".weights.json"] = _weights
    for suffix, way in ways.items():
        yield check_of_part(
            "saved weights", f"the weights after saving to {suffix} and loading", _model_kept, way, suffix
        )
    yield _adapted("Normalization", normal(8, 2))
    if not on_jax():  # these are built on TensorFlow
        yield _adapted("Discretization", normal(8, 2), num_bins=3)
        for mode in _MODES:
            yield _adapted("TextVectorization", _TEXTS, output_mode=mode)
            yield _adapted("StringLookup", _TEXTS, output_mode=mode)
            yield _adapted("IntegerLookup", np.array([[5], [7], [5]]), output_mode=mode)


def _adapted(name: str, examples: Any, **arguments: Any) -> Check:
    what = f"the output after adapt(), saving and loading, with {arguments or 'no arguments'}"
    return check_of_part(f"adapted {name}", what, _state_kept, name, examples, arguments)


def _network() -> Any:
    """It has a nested model, a shared layer, moving statistics and a frozen layer."""
    layers, inputs = keras.layers, keras.Input((8,))
    shared, nested = layers.Dense(8), keras.Sequential([layers.Dense(8), layers.BatchNormalization()])
    return keras.Model(inputs, layers.Dense(8, trainable=False)(shared(nested(shared(inputs)))))


def _whole(model: Any, path: str) -> Any:
    model.save(path)
    return keras.models.load_model(path)


def _weights(model: Any, path: str) -> Any:
    """A shard holds one kernel and little else, so that some layers lie in two shards."""
    model.save_weights(path, **{"max_shard_size": 300 / 1024**3} if path.endswith(".json") else {})
    (loaded := _network()).load_weights(path)
    return loaded


def _model_kept(way: Callable[[Any, str], Any], suffix: str) -> Pair:
    seed_weights(model := _network(), "saved weights")
    with tempfile.TemporaryDirectory() as folder:
        loaded = way(model, str(Path(folder, f"model{suffix}")))
    return tuple(flat(each.get_weights(), len(each.trainable_weights)) for each in (loaded, model))


def _state_kept(name: str, examples: Any, arguments: dict[str, Any]) -> Pair:
    layer, x = getattr(keras.layers, name)(**arguments), tensor(examples)
    layer.adapt(examples)
    inputs = keras.Input(examples.shape[1:], dtype="string" if examples.dtype.kind == "U" else str(examples.dtype))
    model = keras.Model(inputs, layer(inputs))
    with tempfile.TemporaryDirectory() as folder:
        loaded = _whole(model, str(Path(folder, "model.keras")))
    return flat(loaded(x)), flat(model(x))
