"""The report of a TPU that trained faster than one GPU while accuracy stayed near chance. A TPU has 8 replicas."""

from typing import Any

import keras
import numpy as np

from distbench import Workload
from distbench.datasets import fashion_mnist

layers = keras.layers


class TpuCNN(Workload):
    """The report fed it unscaled pixels, on which it does not learn on one device either. These are scaled."""

    features = ["Conv2D", "SGD"]
    tier = "full"
    strategies = ["mirrored-8", "tpu"]
    train_examples = 384

    def model(self) -> keras.Model:
        model = keras.Sequential(
            [
                keras.Input((28, 28, 1)),
                layers.Conv2D(64, 3, activation="relu"),
                layers.Conv2D(32, 3, activation="relu"),
                layers.Flatten(),
                layers.Dense(512, activation="relu"),
                layers.Dense(64, activation="relu"),
                layers.Dense(10, activation="softmax"),
            ]
        )
        model.compile(optimizer="sgd", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self) -> Any:
        images, labels = fashion_mnist("train")
        return images[: self.train_examples, ..., None], labels[: self.train_examples]

    def validation_data(self) -> Any:
        images, labels = fashion_mnist("test")
        return images[: self.train_examples // 3, ..., None], labels[: self.train_examples // 3]


class TpuCNNLarge(TpuCNN):
    tier = "large"
    strategies = ["mirrored-8+gpu", "tpu"]
    batch_size = 128
    epochs = 5
    train_examples = 8192


def coloured(split: Any, count: int) -> Any:
    images, labels = fashion_mnist(split)
    padded = np.pad(images[:count], [(0, 0), (2, 2), (2, 2)])
    return np.repeat(2 * padded[..., None] - 1, 3, axis=-1), labels[:count]


class FineTuned(Workload):
    """As Keras's guide to fine-tuning says, the base trains with its BatchNormalization in inference mode."""

    features = ["keras.applications"]
    tier = "full"
    strategies = ["mirrored-2", "tpu"]

    def base(self) -> keras.Model:
        """Nothing is downloaded. In place of pre-training, one batch sets the normalization's statistics."""
        base = keras.applications.MobileNet((32, 32, 3), alpha=0.25, include_top=False, weights=None, pooling="avg")
        for layer in base.layers:
            if isinstance(layer, layers.BatchNormalization):
                layer.momentum = 0.0
        base(coloured("train", 256)[0], training=True)
        for layer in base.layers:
            layer.trainable = not isinstance(layer, layers.BatchNormalization)
        return base

    def model(self) -> keras.Model:
        head = [layers.Dense(128, activation="relu"), layers.Dense(64, activation="relu"), layers.Dense(10, "softmax")]
        model = keras.Sequential([keras.Input((32, 32, 3)), self.base(), *head])
        model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self) -> Any:
        return coloured("train", 1024)

    def validation_data(self) -> Any:
        return coloured("test", 256)
