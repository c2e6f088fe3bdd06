"""A 784-128-10 network whose steps are slowed down by the fraction in the environment variable PLANTED_SLOWDOWN."""

import os
import time
from typing import Any

import keras

from distbench import Workload
from distbench.datasets import fashion_mnist


class Spinning(keras.callbacks.Callback):
    """After each step it keeps a core busy for a share of the time that the step took."""

    share = float(os.environ.get("PLANTED_SLOWDOWN", 0))
    began = 0.0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        until = self.began + (1 + self.share) * (time.perf_counter() - self.began)
        while time.perf_counter() < until:
            pass


class Slowed(Workload):
    batch_size = 64

    def model(self) -> keras.Model:
        layers = [keras.layers.Flatten(), keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")]
        model = keras.Sequential([keras.Input((28, 28)), *layers])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self) -> Any:
        return fashion_mnist("train")

    def callbacks(self) -> list[Any]:
        return [Spinning()]
