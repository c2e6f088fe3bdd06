"""What Keras promises to layers, models and functions that users write. Each takes compiled steps with fit()."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from ...backends import ops
from .base import Check, Pair, batches, check_of_part, flat

RATE, TARGET = 0.1, 10.0
X = np.ones((2, 1), "float32")


def checks() -> Iterator[Check]:
    for way, (network, in_training, at_inference) in _WITH_TRAINING_FLAG.items():
        yield check_of_part(
            "training argument", f"its value in a layer {way}", _flag, network, in_training, at_inference
        )
    for way, network in _WITH_ADDED_LOSSES.items():
        yield check_of_part("add_loss", f"the loss of {way}, one of whose layers is called twice", _added, network)
    for name in ("L1", "L2", "L1L2"):
        yield check_of_part("layers made in build", f"the loss with a regularizer {name}", _made_in_build, name)
    yield check_of_part("functions as weight rules", "the loss and the weight, given as arguments", _functions, False)
    if hasattr(keras, "ops"):  # the rest are new in Keras 3
        yield check_of_part(
            "functions as weight rules", "the loss and the weight, set on the variable", _functions, True
        )
    if hasattr(getattr(keras, "Variable", None), "overwrite_with_gradient"):
        yield check_of_part("overwrite_with_gradient", "the weight and the steps", _overwritten, False)
        yield check_of_part(
            "overwrite_with_gradient", "the weight and the steps, with a loss scale", _overwritten, True
        )


def _unit(**options: Any) -> Any:
    return keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", **options)


def _data(steps: int = 1) -> dict[str, Any]:
    x = np.tile(X, (steps, 1))
    return batches(x, TARGET * x, len(X))


def _fit(model: Any, optimizer: Any = None, steps: int = 1) -> Any:
    """Returns the loss, which is the distance of the output from TARGET and any penalties."""
    model.compile(optimizer or keras.optimizers.SGD(RATE), "mae")
    return model.fit(**_data(steps)).history["loss"]


class Chain(keras.Model):
    """It does not pass `training` on, which Keras is documented to do for it."""

    def __init__(self, *chain: Any) -> None:
        super().__init__()
        self.chain = list(chain)

    def call(self, x: Any, training: Any = None) -> Any:
        for layer in self.chain:
            x = layer(x)
        return x


def _functional(*chain: Any, **options: Any) -> Any:
    """The options are given to the last layer's call."""
    x = inputs = keras.Input((1,))
    for layer in chain[:-1]:
        x = layer(x)
    return keras.Model(inputs, chain[-1](x, **options))


class DoublesInTraining(keras.layers.Layer):
    def call(self, x: Any, training: Any = False) -> Any:
        return x * (2 if training else 1)


# Each model, with the value that its layer must get in fit() and in evaluate().
_WITH_TRAINING_FLAG: dict[str, tuple[Callable[[Any], Any], bool, bool]] = {
    "of a subclassed model": (lambda layer: Chain(_unit(), layer), True, False),
    "of a nested model": (lambda layer: _functional(_unit(), keras.Sequential([layer])), True, False),
    "that was called with True": (lambda layer: _functional(_unit(), layer, training=True), True, True),
    "of a nested model that was called with False": (
        lambda layer: _functional(_unit(), _functional(layer), training=False),
        False,
        False,
    ),
}


def _flag(network: Callable[[Any], Any], in_training: bool, at_inference: bool) -> Pair:
    model = network(DoublesInTraining())
    loss = _fit(model, keras.optimizers.SGD(0.0))
    evaluated = model.evaluate(**{name: value for name, value in _data().items() if name != "shuffle"})
    return TARGET - 1 - flat(loss, evaluated), flat(in_training, at_inference)


class Penalizes(keras.layers.Layer):
    def call(self, x: Any) -> Any:
        self.add_loss(ops().mean(x))
        return 2 * x


_WITH_ADDED_LOSSES = {"a subclassed model": Chain, "a functional model": _functional}


def _added(network: Callable[..., Any]) -> Pair:
    shared = Penalizes()
    return flat(_fit(network(_unit(), Penalizes(), shared, shared))), flat(TARGET - 8 + (1 + 2 + 4))


class MakesItsLayer(keras.layers.Layer):
    def __init__(self, make: Callable[[], Any]) -> None:
        super().__init__()
        self.make = make

    def build(self, shape: Any) -> None:
        self.layer = self.make()
        self.layer.build(shape)

    def call(self, x: Any) -> Any:
        return self.layer(x)


def _made_in_build(name: str) -> Pair:
    """The model is built when fit() first traces it."""
    layer = MakesItsLayer(lambda: _unit(kernel_regularizer=getattr(keras.regularizers, name)(0.3)))
    return flat(_fit(Chain(layer))), flat(TARGET - 1 + 0.3)


def _functions(on_variable: bool) -> Pair:
    rules = {"regularizer": lambda w: 0.5 * ops().sum(w), "constraint": lambda w: w / 2}
    layer = _unit() if on_variable else _unit(**{f"kernel_{name}": rule for name, rule in rules.items()})
    model = _functional(layer)
    if on_variable:
        layer.kernel.constraint, layer.kernel.regularizer = rules["constraint"], keras.regularizers.L1(0.5)
    return flat(_fit(model), model.get_weights()), flat(TARGET - 1 + 0.5, (1 + RATE * 0.5) / 2)


def _overwritten(is_scaled: bool) -> Pair:
    """Training in float8 keeps its scales in such variables. The gradient here is -1 in each step."""
    model = _functional(layer := _unit())
    layer.kernel.overwrite_with_gradient = True
    inner = keras.optimizers.SGD(RATE)
    _fit(model, keras.optimizers.LossScaleOptimizer(inner, initial_scale=1.0) if is_scaled else inner, steps=2)
    return flat(model.get_weights(), inner.iterations), flat(-1, 2)
