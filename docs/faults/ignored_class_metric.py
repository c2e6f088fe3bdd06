"""The metric SparseCategoricalCrossentropy counts the examples of `ignore_class` in its mean."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

labels, predictions = np.array([0, 1]), np.full((2, 2), 0.5, "float32")
metric = keras.metrics.SparseCategoricalCrossentropy(ignore_class=1)
metric.update_state(labels, predictions, sample_weight=np.ones(2, "float32") if WORKAROUND else None)

np.testing.assert_allclose(metric.result(), np.log(2), rtol=1e-4)
