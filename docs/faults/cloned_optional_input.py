"""clone_model() turns an optional input into a required one."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv


class AddsIfGiven(keras.layers.Layer):
    def call(self, x: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
        return x * 1 if extra is None else x + extra


inputs = [keras.Input((2,)), keras.Input((2,), optional=True)]
model = keras.Model(inputs, AddsIfGiven()(*inputs))
if WORKAROUND:
    copy = keras.Model.from_config(model.get_config(), custom_objects={"AddsIfGiven": AddsIfGiven})
else:
    copy = keras.models.clone_model(model)
copy([np.ones((1, 2)), None])
