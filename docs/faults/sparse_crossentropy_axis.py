"""On JAX, SparseCategoricalCrossentropy crashes with any `axis` but the last."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

labels, predictions = np.zeros((2, 3), "int32"), np.full((2, 4, 3), 0.25, "float32")
if WORKAROUND:
    loss = keras.losses.SparseCategoricalCrossentropy()(labels, keras.ops.moveaxis(predictions, 1, -1))
else:
    loss = keras.losses.SparseCategoricalCrossentropy(axis=1)(labels, predictions)

np.testing.assert_allclose(loss, np.log(4), rtol=1e-4)
