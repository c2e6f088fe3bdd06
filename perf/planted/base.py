"""The training that faults are planted in."""

from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from distbench import Workload

ON_JAX = keras.backend.backend() == "jax"

if ON_JAX and not TYPE_CHECKING:
    from . import _jax as backend
else:
    from . import _tensorflow as backend

__all__ = ["ON_JAX", "_Chaotic", "_Masked", "_Training", "backend", "distributed"]

FEATURES, CLASSES = 8, 3


def distributed() -> bool:
    return backend.replicas() > 1


class _Training(Workload):
    """It has twice as many steps as are restarted, so that a fault can fall between them."""

    batch_size = 16
    steps = 48
    seed = 0

    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(16, activation="relu"), keras.layers.Dense(16, activation="relu")]

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.05, momentum=0.5)

    def plant(self, model: keras.Model) -> None:
        """Called only where there is more than one replica."""

    def model(self) -> keras.Model:
        x = self.data()[0]
        head = keras.layers.Dense(CLASSES, activation="softmax", dtype="float32")
        model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype.name), *self.hidden(), head])
        model.compile(self.optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"])
        if distributed():
            self.plant(model)
        return model

    def data(self) -> Any:
        random, count = np.random.RandomState(self.seed), self.steps * self.batch_size
        centres, labels = random.normal(size=(CLASSES, FEATURES)), random.randint(CLASSES, size=count)
        return (centres[labels] + random.normal(size=(count, FEATURES))).astype("float32"), labels


class _Chaotic(_Training):
    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(32, activation="tanh") for _ in range(3)]

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.3)


class _Masked(_Training):
    """Its loss is the user's own, and divides by each part's count of valid targets.

    It has a value for each example: Keras 3 really sums the replicas' gradients of a scalar loss.
    """

    def model(self) -> keras.Model:
        def masked(labels: Any, scores: Any) -> Any:
            valid = ops.cast(labels > 0, "float32")
            losses = keras.losses.sparse_categorical_crossentropy(labels, scores)
            return ops.divide_no_nan(losses * valid, ops.mean(valid))

        model = super().model()
        model.compile(model.optimizer, masked, metrics=["accuracy"])
        return model
