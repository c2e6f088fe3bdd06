"""RMSNormalization crashes with any `axis` but the last."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

x = np.random.RandomState(0).normal(size=(2, 5, 4)).astype("float32")
if WORKAROUND:
    swap = keras.layers.Permute((2, 1))
    output = swap(keras.layers.RMSNormalization()(swap(x)))
else:
    output = keras.layers.RMSNormalization(axis=1)(x)

np.testing.assert_allclose(output, x / np.sqrt(np.mean(x**2, axis=1, keepdims=True)), rtol=1e-3)
