"""On TensorFlow, fit() crashes on a model whose outputs are lists within a list."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv


def nested(first: object, second: object) -> object:
    return ((first,), {"inner": (second,)}) if WORKAROUND else [[first], {"inner": [second]}]


inputs = keras.Input((3,))
model = keras.Model(inputs, nested(keras.layers.Dense(2)(inputs), keras.layers.Dense(2)(inputs)))
model.compile("sgd", "mse")
model.fit(np.ones((4, 3)), nested(np.ones((4, 2)), np.ones((4, 2))), verbose=0)
