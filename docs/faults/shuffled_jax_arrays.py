"""On JAX, fit() crashes when it shuffles JAX arrays."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
x, y = keras.ops.ones((8, 2)), keras.ops.ones((8, 1))
if WORKAROUND:
    x, y = np.asarray(x), np.asarray(y)
model.fit(x, y, batch_size=4, verbose=0)
