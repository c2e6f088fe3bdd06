"""Keras's losses, their reductions, and the penalties that layers add."""

from typing import Any

import keras
import numpy as np

from ..backends import ops
from .base import CLASSES, FEATURES, _Probe, blobs

losses = keras.losses


class _Heads(_Probe):
    """One output for each loss, all with one-hot targets."""

    activation = "softmax"

    def by_head(self) -> dict[str, Any]:
        raise NotImplementedError

    def network(self) -> keras.Model:
        inputs = keras.Input((FEATURES,))
        hidden = keras.layers.Dense(16, activation="tanh")(inputs)
        heads = {name: keras.layers.Dense(CLASSES, self.activation, name=name)(hidden) for name in self.by_head()}
        return keras.Model(inputs, heads)

    def options(self) -> dict[str, Any]:
        weights = {name: 1 / (place + 1) for place, name in enumerate(self.by_head())}
        return {"loss": self.by_head(), "loss_weights": weights, "metrics": None}

    def examples(self, count: int, seed: int) -> Any:
        x, y = blobs(count, seed)
        return x, dict.fromkeys(self.by_head(), np.eye(CLASSES, dtype="float32")[y])


class ClassificationLosses(_Heads):
    features = [
        "loss_weights",
        "BinaryCrossentropy",
        "CategoricalCrossentropy",
        "CategoricalFocalCrossentropy",
        "KLDivergence",
        "SquaredHinge",
        "Poisson",
    ]

    def by_head(self) -> dict[str, Any]:
        return {
            "binary": losses.BinaryCrossentropy(),
            "categorical": losses.CategoricalCrossentropy(label_smoothing=0.1),
            "divergence": losses.KLDivergence(),
            "focal": losses.CategoricalFocalCrossentropy(),
            "hinge": losses.SquaredHinge(),
            "poisson": losses.Poisson(),
        }


class RegressionLosses(_Heads):
    features = ["loss_weights", "MeanSquaredError", "MeanAbsoluteError", "CosineSimilarity", "Huber", "LogCosh"]
    tier = "quick"
    activation = "linear"

    def by_head(self) -> dict[str, Any]:
        return {
            "absolute": losses.MeanAbsoluteError(),
            "cosine": losses.CosineSimilarity(),
            "huber": losses.Huber(),
            "log_cosh": losses.LogCosh(),
            "squared": "mse",
        }


class SummedLoss(_Probe):
    features = ["reduction='sum'"]

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.1 / self.batch_size)

    def options(self) -> dict[str, Any]:
        return {"loss": losses.SparseCategoricalCrossentropy(reduction="sum")}


class ScalarLoss(_Probe):
    """A user's function that takes the mean itself."""

    features = ["scalar custom loss"]

    def options(self) -> dict[str, Any]:
        def mean_loss(labels: Any, scores: Any) -> Any:
            return ops().mean(losses.sparse_categorical_crossentropy(labels, scores))

        return {"loss": mean_loss}


class WeightPenalty(_Probe):
    features = ["kernel_regularizer"]
    tier = "quick"

    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(16, activation="tanh", kernel_regularizer=keras.regularizers.L2(0.02))]


class ActivityPenalty(_Probe):
    features = ["activity_regularizer"]

    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(16, activation="tanh", activity_regularizer=keras.regularizers.L2(0.002))]


class Penalising(keras.layers.Layer):
    def call(self, inputs: Any) -> Any:
        self.add_loss(0.1 * ops().mean(ops().square(inputs)))
        return inputs


class AddedLoss(_Probe):
    features = ["add_loss"]

    def hidden(self) -> list[Any]:
        return [*super().hidden(), Penalising()]


class MaskedLoss(_Probe):
    """Padded sequences, so the replicas have unequal counts of valid targets. That differs by design."""

    features = ["mask_zero"]

    def network(self) -> keras.Model:
        embedding = keras.layers.Embedding(20, 8, mask_zero=True)
        head = keras.layers.Dense(CLASSES, activation="softmax")
        return keras.Sequential([keras.Input((6,), dtype="int32"), embedding, head])

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(1.0)

    def examples(self, count: int, seed: int) -> Any:
        random = np.random.RandomState(seed)
        words = random.randint(1, 20, size=(count, 6)) * (np.arange(6) < random.randint(1, 7, size=(count, 1)))
        return words.astype("int32"), (words % CLASSES).astype("int32")
