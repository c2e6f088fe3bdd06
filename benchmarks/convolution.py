"""A small convolutional net on Fashion-MNIST."""

from typing import Any

import keras

from distbench import Workload
from distbench.datasets import fashion_mnist


class SmallCNN(Workload):
    features = ["Conv2D", "MaxPooling2D", "SGD"]
    strategies = ["mirrored-2"]
    epochs = 2

    def model(self) -> keras.Model:
        model = keras.Sequential(
            [
                keras.Input((28, 28)),
                keras.layers.Reshape((28, 28, 1)),
                keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
                keras.layers.MaxPooling2D(),
                keras.layers.Conv2D(16, 3, activation="relu"),
                keras.layers.Flatten(),
                keras.layers.Dense(10, activation="softmax"),
            ]
        )
        model.compile(
            optimizer=keras.optimizers.SGD(0.02, momentum=0.9),
            loss="sparse_categorical_crossentropy",
            metrics=["accuracy"],
        )
        return model

    def data(self) -> Any:
        images, labels = fashion_mnist("train")
        return images[:2048], labels[:2048]

    def validation_data(self) -> Any:
        return fashion_mnist("test")
