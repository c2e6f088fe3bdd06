"""Dense nets on Fashion-MNIST, 256 steps an epoch.

Adam nearly hides a wrongly scaled gradient that destroys SGD, so the suite has both.
"""

from typing import Any

import keras

from distbench import Workload
from distbench.datasets import fashion_mnist


def classifier(width: int, optimizer: keras.optimizers.Optimizer) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            keras.layers.Flatten(),
            keras.layers.Dense(width, activation="relu"),
            keras.layers.Dense(10),
        ]
    )
    model.compile(
        optimizer=optimizer,
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy(name="accuracy")],
    )
    return model


class DenseSGD(Workload):
    features = ["Dense", "SGD"]
    strategies = ["mirrored-2", "mirrored-8"]

    def model(self) -> keras.Model:
        return classifier(256, keras.optimizers.SGD(0.1))

    def data(self) -> Any:
        return fashion_mnist("train")

    def validation_data(self) -> Any:
        return fashion_mnist("test")


class DenseAdam(DenseSGD):
    features = ["Dense", "Adam"]
    strategies = ["mirrored-2"]
    batch_size = 64
    epochs = 2

    def model(self) -> keras.Model:
        return classifier(128, keras.optimizers.Adam())
