"""Keras's guide to distributed training, which printed NaN."""

from typing import Any

import keras
import numpy as np

from distbench import Workload
from distbench.datasets import fashion_mnist

from ..checkpoints import reload_and_resume


def flat(split: Any) -> Any:
    images, labels = fashion_mnist(split)
    return images.reshape(-1, 784), labels


class Guide(Workload):
    features = ["Dense", "Adam", "load_model"]
    tier = "full"

    def model(self) -> keras.Model:
        inputs = keras.Input((784,))
        hidden = keras.layers.Dense(256, activation="relu")(inputs)
        hidden = keras.layers.Dense(256, activation="relu")(hidden)
        model = keras.Model(inputs, keras.layers.Dense(10)(hidden))
        model.compile(
            optimizer=keras.optimizers.Adam(),
            loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            metrics=[keras.metrics.SparseCategoricalAccuracy()],
        )
        return model

    def data(self) -> Any:
        """The images go round, for the guide's 50,000 examples and 1,563 steps."""
        images, labels = flat("train")
        chosen = np.arange(50_000) % len(images)
        return images[chosen], labels[chosen]

    def validation_data(self) -> Any:
        return flat("test")

    def after_fit(self, model: keras.Model) -> dict[str, Any]:
        images, labels = flat("train")
        return reload_and_resume(model, images[:64], labels[:64], self.batch_size)
