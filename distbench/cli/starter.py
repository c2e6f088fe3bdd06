"""A starter workload. Replace the model and the data with your own; a few hundred steps are a good size."""

from typing import Any

import keras

from distbench import Workload
from distbench.datasets import fashion_mnist


class MyModel(Workload):
    strategies = ["mirrored-2"]  # also, for example: "mirrored-4+bf16", "multiworker-2+loop"
    batch_size = 64
    epochs = 2

    def model(self) -> keras.Model:
        model = keras.Sequential(
            [
                keras.Input((28, 28)),
                keras.layers.Flatten(),
                keras.layers.Dense(64, activation="relu"),
                keras.layers.Dropout(0.2),
                keras.layers.Dense(10, activation="softmax", dtype="float32"),
            ]
        )
        model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self) -> Any:
        images, labels = fashion_mnist("train")
        return images[:2048], labels[:2048]

    def validation_data(self) -> Any:
        return fashion_mnist("test")
