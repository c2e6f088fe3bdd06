"""Models with several inputs or outputs, and the lists, tuples and dicts in which their data and options may come."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...backends import on_jax
from ..examples import normal
from .base import Check, Pair, check_of_part, flat, tensor

EXAMPLES, INPUTS, UNITS, RATE = 4, 3, 2, 0.1

Form = Callable[[Any, Any], Any]
"""Arranges one value for each of two layers. They are named "b" and "a", so that sorting would swap them."""

_FORMS: dict[str, Form] = {
    "a list": lambda b, a: [b, a],
    "a tuple": lambda b, a: (b, a),
    "a dict": lambda b, a: {"b": b, "a": a},
    "a dict with keys of its own": lambda b, a: {"left": b, "first": a},
    "nested lists": lambda b, a: [[b], {"inner": [a]}],
}


@dataclass(frozen=True)
class _Layout:
    outputs: str
    data: str
    options: str | None
    """The form of the losses, their weights and the metrics, or None if one loss is given for all outputs."""


_LAYOUTS = [
    _Layout("a list", "a list", "a list"),
    _Layout("a list", "a tuple", None),
    _Layout("a list", "a dict", "a dict"),
    _Layout("a list", "a list", "a dict"),
    _Layout("a dict", "a dict", "a dict"),
    _Layout(*["a dict with keys of its own"] * 3),
    _Layout("nested lists", "nested lists", None),
]
_INPUT_FORMS = [("a list", "a tuple"), ("a list", "a dict"), ("a dict", "a dict"), ("nested lists", "nested lists")]


def checks() -> Iterator[Check]:
    for layout in _LAYOUTS:
        options = f"the options as {layout.options}" if layout.options else "one loss"
        what = f"the outputs as {layout.outputs}, the targets as {layout.data} and {options}, against NumPy"
        yield check_of_part("several outputs", what, _outputs, layout)
    for declared, given in _INPUT_FORMS:
        yield check_of_part(
            "several inputs", f"the inputs as {declared} and the data as {given}", _inputs, declared, given
        )
    if "optional" in inspect.signature(keras.Input).parameters:
        for form in ("a list", "a dict"):
            for way, copy in (("as built", lambda model: model), ("cloned", _cloned), ("loaded", _loaded)):
                yield check_of_part(
                    "optional input", f"the output with and without it, in {form}, {way}", _optional, form, copy
                )


def _linear(x: Any, name: str, kernel: Any) -> Any:
    layer = keras.layers.Dense(UNITS, use_bias=False, name=name)
    output = layer(x)
    layer.set_weights([kernel])
    return output


def _kernels() -> list[Any]:
    return [normal(INPUTS, UNITS, seed=seed) for seed in range(2)]


def _outputs(layout: _Layout) -> Pair:
    """The loss, the metrics and the kernels after one step. The metrics are sorted, as releases name them apart."""
    x, targets = normal(EXAMPLES, INPUTS), [normal(EXAMPLES, UNITS, seed=seed) for seed in (2, 3)]
    inputs = keras.Input((INPUTS,))
    heads = (_linear(inputs, name, kernel) for name, kernel in zip("ba", _kernels(), strict=True))
    model = keras.Model(inputs, _FORMS[layout.outputs](*heads))
    errors = [x @ kernel - y for kernel, y in zip(_kernels(), targets, strict=True)]
    squared, absolute = [np.mean(each**2) for each in errors], [np.mean(np.abs(each)) for each in errors]
    options: dict[str, Any] = {"loss": "mse"}
    loss, metrics, slopes = sum(squared), [], [2 * each for each in errors]
    if layout.options:
        form = _FORMS[layout.options]
        options = {"loss": form("mse", "mae"), "loss_weights": form(2.0, 0.5), "metrics": form(["mae"], ["mse"])}
        loss, metrics = 2 * squared[0] + 0.5 * absolute[1], [absolute[0], squared[1]]
        slopes = [2 * slopes[0], 0.5 * np.sign(errors[1])]
    model.compile(keras.optimizers.SGD(RATE), **options, run_eagerly=not on_jax())
    history = model.fit(x, _FORMS[layout.data](*targets), shuffle=False, verbose=0).history
    reported = sorted(value for name, [value] in history.items() if not name.endswith("loss"))
    kernels = [kernel - RATE * x.T @ slope / slope.size for kernel, slope in zip(_kernels(), slopes, strict=True)]
    trained = [model.get_layer(name).get_weights() for name in "ba"]
    return flat(history["loss"], reported, trained), flat(loss, sorted(metrics), kernels)


def _inputs(declared: str, given: str) -> Pair:
    inputs, xs = [keras.Input((INPUTS,), name=name) for name in "ba"], [normal(4, INPUTS, seed=each) for each in (2, 3)]
    branches = [_linear(each, f"of_{each.name}", kernel) for each, kernel in zip(inputs, _kernels(), strict=True)]
    model = keras.Model(_FORMS[declared](*inputs), keras.layers.Add()(branches))
    model.compile("sgd", "mse", run_eagerly=not on_jax())
    expected = sum(x @ kernel for x, kernel in zip(xs, _kernels(), strict=True))
    loss = model.fit(_FORMS[given](*xs), np.zeros_like(expected), shuffle=False, verbose=0).history["loss"]
    return flat(loss), flat(np.mean(expected**2))


class AddsIfGiven(keras.layers.Layer):
    def call(self, x: Any, extra: Any = None) -> Any:
        return x * 1 if extra is None else x + extra


def _cloned(model: Any) -> Any:
    return keras.models.clone_model(model)


def _loaded(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := str(Path(folder, "model.keras")))
        return keras.models.load_model(path, custom_objects={"AddsIfGiven": AddsIfGiven})


def _optional(form: str, copy: Callable[[Any], Any]) -> Pair:
    inputs = keras.Input((INPUTS,), name="b"), keras.Input((INPUTS,), name="a", optional=True)
    model, x = copy(keras.Model(_FORMS[form](*inputs), AddsIfGiven()(*inputs))), normal(EXAMPLES, INPUTS)
    return flat([model(_FORMS[form](tensor(x), extra)) for extra in (tensor(x), None)]), flat(2 * x, x)
