"""Models that hold a whole family, with a branch for each class whose training does not depend on the others.

On TensorFlow they run eagerly, which costs less than tracing them for a few steps. The checks trace each class.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..backends import on_jax
from .checks.base import flat, seed_weights
from .checks.layers import call, inputs_of
from .examples import CLASSES, FRAMES, normal, sample_weights, targets_and_predictions
from .members import Member, first_members, members
from .table import matches

BATCH, EXAMPLES, FEATURES = 8, 32, 3


class Branches:
    """A model and its data. It has a plain branch, and one for the first member of each chosen class."""

    def __init__(self, chosen_parts: Sequence[str] = ()) -> None:
        self._chosen_parts = chosen_parts

    def candidates(self) -> list[Member]:
        raise NotImplementedError

    def model(self) -> keras.Model:
        raise NotImplementedError

    def data(self) -> Any:
        raise NotImplementedError

    def parts(self) -> list[str]:
        return [each.name for each in first_members(self.candidates())]

    def chosen(self) -> list[Member]:
        return [each for each in first_members(self.candidates()) if each.name in self._chosen_parts]

    def train(self, model: keras.Model, examples: int) -> dict[str, Any]:
        """Fits the first examples. For each branch it returns the updates of its weights, or its metric's value."""
        x, y, *weights = (_first(examples, each) for each in self.data())
        labels = {"plain": "the plain branch"} | {each.name: each.label for each in self.chosen()}
        before = {name: _weights_of(model, name) for name in labels}
        options = {"sample_weight": weights[0]} if weights else {}
        history = model.fit(x, y, batch_size=BATCH, shuffle=False, verbose=0, **options).history
        return {
            label: flat(
                _weights_of(model, name) - before[name],
                [value for key, value in history.items() if key.endswith(f"_{name}")],
            )
            for name, label in labels.items()
        }


def _first(count: int, arrays: Any) -> Any:
    return tuple(each[:count] for each in arrays) if isinstance(arrays, tuple) else arrays[:count]


def _weights_of(model: keras.Model, part: str) -> Any:
    """A branch's layers are named after its part. For a recurrent cell, the cell is."""
    names = (
        (layer, {each.name.partition("_")[0] for each in (layer, getattr(layer, "cell", layer))})
        for layer in model.layers
    )
    return flat([layer.get_weights() for layer, own in names if part in own])


def _dense(x: Any, name: str, units: int = CLASSES, **options: Any) -> Any:
    layer = keras.layers.Dense(units, name=name, **options)
    output = layer(x)
    seed_weights(layer, name)
    return output


def _features() -> Any:
    return normal(EXAMPLES, FEATURES)


class Losses(Branches):
    def candidates(self) -> list[Member]:
        return [each for each in members("losses") if not each.couples_examples]

    def model(self) -> keras.Model:
        x = keras.Input((FEATURES,))
        model = keras.Model(x, [_dense(x, "plain"), *(self._head(x, each) for each in self.chosen())])
        # A percentage is a hundred times as steep as the other losses.
        weights = [0.01 if "Percentage" in each.name else 0.5 for each in self.chosen()]
        losses = [each.build() for each in self.chosen()]
        options = {"loss_weights": [1.0, *weights] if weights else None, "run_eagerly": not on_jax()}
        model.compile(keras.optimizers.SGD(0.2), ["mse", *losses], **options)
        return model

    def _head(self, x: Any, member: Member) -> Any:
        if member.takes == "transcripts":
            return keras.layers.Reshape((FRAMES, CLASSES), name="CTC")(_dense(x, "CTC_frames", FRAMES * CLASSES))
        activations = {"binary": "sigmoid", "positive": "softplus", "real": None, "signs": None}
        activation = None if "from_logits" in member.arguments else activations.get(member.takes, "softmax")
        return _dense(x, member.name, activation=activation)

    def data(self) -> Any:
        targets = [targets_and_predictions(each.takes, each.arguments, EXAMPLES)[0] for each in self.chosen()]
        return _features(), (normal(EXAMPLES, CLASSES), *targets)


def zero_loss(targets: Any, predictions: Any) -> Any:
    return 0 * predictions[:, 0]


class Metrics(Branches):
    """The metrics' predictions are inputs, so that rounding cannot move one across a threshold."""

    def candidates(self) -> list[Member]:
        """Mean and Sum take no predictions. Every model's loss is tracked by a Mean."""
        return [each for each in members("metrics") if each.takes != "values"]

    def _by_output(self) -> dict[str, list[Member]]:
        outputs: dict[str, list[Member]] = {}
        for member in self.chosen():
            kind = "one_value" if member.name == "BinaryIoU" else member.takes.replace("-", "_")
            outputs.setdefault(kind + ("_logits" if "from_logits" in member.arguments else ""), []).append(member)
        return outputs

    def _examples(self) -> list[tuple[Any, Any]]:
        examples = []
        for first, *_ in self._by_output().values():
            y, p = targets_and_predictions(first.takes, first.arguments, EXAMPLES)
            y, p = (y[:, :1], p[:, :1]) if first.name == "BinaryIoU" else (y, p)
            examples.append((y.reshape(EXAMPLES, -1), p.reshape(EXAMPLES, -1)))
        return examples

    def model(self) -> keras.Model:
        x, given = keras.Input((FEATURES,)), [keras.Input(p.shape[1:]) for _, p in self._examples()]
        outputs = [
            keras.layers.Activation(None, name=name)(p) for name, p in zip(self._by_output(), given, strict=True)
        ]
        model = keras.Model([x, *given], [_dense(x, "plain"), *outputs])
        metrics = [[each.having(name=each.name).build() for each in own] for own in self._by_output().values()]
        losses = ["mse", *[zero_loss] * len(outputs)]
        model.compile(
            keras.optimizers.SGD(0.2),
            losses,
            weighted_metrics=[[], *metrics] if metrics else None,
            run_eagerly=not on_jax(),
        )
        return model

    def data(self) -> Any:
        y, x = zip((_features() @ normal(FEATURES, CLASSES), _features()), *self._examples(), strict=True)
        return x, y, (np.ceil(sample_weights(EXAMPLES)),) * len(y)


class _Joined(Branches):
    """The branches' outputs are joined, since each further loss would have to be traced."""

    def compiled(self, inputs: Any, outputs: list[Any], rate: float) -> keras.Model:
        flattened = [keras.layers.Flatten()(each) for each in outputs]
        joined = keras.layers.Concatenate()(flattened) if flattened[1:] else flattened[0]
        model = keras.Model(inputs, joined)
        # This weight turns the mean over the outputs into their sum, in which the branches are independent.
        model.compile(keras.optimizers.SGD(rate), "mse", loss_weights=float(joined.shape[-1]), run_eagerly=not on_jax())
        return model

    def targets(self) -> Any:
        return 0.5 + _features()[:, :1] / 4


class WeightRules(_Joined):
    def candidates(self) -> list[Member]:
        return [*members("regularizers"), *members("constraints")]

    def model(self) -> keras.Model:
        x, rules = keras.Input((FEATURES,)), {"regularizers": "kernel_regularizer", "constraints": "kernel_constraint"}
        outputs = [_dense(x, each.name, use_bias=False, **{rules[each.module]: each.build()}) for each in self.chosen()]
        return self.compiled(x, [_dense(x, "plain"), *outputs], 0.1)

    def data(self) -> Any:
        return _features(), self.targets()


class _Layers(_Joined):
    def _inputs(self) -> dict[tuple[int, ...], tuple[Any, Any]]:
        return {each.takes: inputs_of(each, EXAMPLES) for each in self.chosen()}

    def model(self) -> keras.Model:
        x = keras.Input((FEATURES,))
        given = {shape: keras.Input(shape, dtype=str(array.dtype)) for shape, (array, _) in self._inputs().items()}
        outputs = [self._branch(each, given[each.takes]) for each in self.chosen()]
        return self.compiled([x, *given.values()], [_dense(x, "plain"), *outputs], 0.005)

    def _branch(self, member: Member, x: Any) -> Any:
        """A layer without weights gets a Dense before it, whose updates show the layer's gradient."""
        layer = member.having(name=member.name).build()
        output = call(member, layer, x, x)
        seed_weights(layer, member.label)
        if not layer.trainable_weights:
            output = call(member, layer, _dense(x, f"{member.name}_input", x.shape[-1], use_bias=False), x)
        # Without this, a mask would reach the loss, which then differs between replicas by design.
        return keras.layers.Reshape((int(np.prod(output.shape[1:])),))(output)

    def data(self) -> Any:
        return (_features(), *(array for array, _ in self._inputs().values())), self.targets()


# Under replicas, these have probes of their own.
_PROBED = "ActivityRegularization BatchNormalization SpectralNormalization"


class Layers(_Layers):
    def candidates(self) -> list[Member]:
        usable = (each for each in members("layers") if not (each.is_random or each.couples_examples))
        return [each for each in usable if not matches(_PROBED, each.name)]


class LayersThatUseTheBatch(_Layers):
    def candidates(self) -> list[Member]:
        return [each for each in members("layers") if matches(_PROBED, each.name)]
