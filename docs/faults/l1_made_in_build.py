"""The regularizer L1 crashes fit() if it is created while the model is built on its first batch."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv


class Model(keras.Model):
    def build(self, shape: tuple[int, ...]) -> None:
        penalty = keras.regularizers.L1L2(l1=0.1) if WORKAROUND else keras.regularizers.L1(0.1)
        self.dense = keras.layers.Dense(1, kernel_regularizer=penalty)

    def call(self, x: np.ndarray) -> np.ndarray:
        return self.dense(x)


model = Model()
model.compile("sgd", "mse")
model.fit(np.ones((2, 1)), np.ones((2, 1)), verbose=0)
