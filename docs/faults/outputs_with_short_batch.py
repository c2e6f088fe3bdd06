"""On TensorFlow, each output's reported loss counts a short last batch as if it had one example."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

inputs, losses = keras.Input((1,)), {"a": "mae", "b": "mae"}
outputs = {name: keras.layers.Dense(1, kernel_initializer="zeros", name=name)(inputs) for name in losses}
model = keras.Model(inputs, outputs)
model.compile("sgd", losses, metrics=losses if WORKAROUND else None)
y = np.array([[0], [0], [0], [0], [5], [5], [5]], "float32")
figures = model.evaluate(y, {"a": y, "b": y}, batch_size=4, return_dict=True, verbose=0)

np.testing.assert_allclose(figures["a_mae" if WORKAROUND else "a_loss"], y.mean(), rtol=1e-4)
