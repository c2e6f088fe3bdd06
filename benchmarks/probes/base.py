"""What the probes share: a problem that trains in a moment. Each probe changes one thing about it."""

from typing import Any

import keras
import numpy as np

from distbench import Skip, Workload

FEATURES, CLASSES = 8, 3


def blobs(count: int, seed: int) -> Any:
    """Points around one centre for each class, and their labels."""
    centres = np.random.RandomState(99).normal(size=(CLASSES, FEATURES))
    random = np.random.RandomState(seed)
    labels = random.randint(CLASSES, size=count).astype("int32")
    return (centres[labels] + random.normal(size=(count, FEATURES))).astype("float32"), labels


def needs(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise Skip(f"this Keras has no {name}")
    return getattr(owner, name)


class _Probe(Workload):
    """SGD passes every error in a gradient on to the weights, and tanh has no edge for rounding to tip over."""

    tier = "full"
    batch_size = 16
    train_examples = 256

    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(16, activation="tanh")]

    def network(self) -> keras.Model:
        head = keras.layers.Dense(CLASSES, activation="softmax", dtype="float32")
        return keras.Sequential([keras.Input((FEATURES,)), *self.hidden(), head])

    def optimizer(self) -> Any:
        return keras.optimizers.SGD(0.1)

    def options(self) -> dict[str, Any]:
        """For compile()."""
        return {}

    def model(self) -> keras.Model:
        model = self.network()
        usual = {"optimizer": self.optimizer(), "loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}
        model.compile(**usual | self.options())
        return model

    def examples(self, count: int, seed: int) -> Any:
        return blobs(count, seed)

    def data(self) -> Any:
        return self.examples(self.train_examples, seed=0)


class _Validated(_Probe):
    """Two epochs with held-out data, which costs about twice as much."""

    epochs = 2

    def validation_data(self) -> Any:
        return self.examples(64, seed=1)
