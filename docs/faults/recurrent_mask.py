"""A recurrent layer that returns sequences drops their mask, so the next layer counts the padding."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

recurrent = keras.layers.LSTM(2, return_sequences=True)
if WORKAROUND:
    recurrent.supports_masking = True
embedding, pooling = keras.layers.Embedding(5, 3, mask_zero=True), keras.layers.GlobalAveragePooling1D()
model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, recurrent, pooling])

np.testing.assert_allclose(model(np.array([[1, 2, 0, 0]])), model(np.array([[1, 2]])), rtol=1e-4)
