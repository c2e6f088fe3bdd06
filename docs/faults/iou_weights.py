"""The IoU metrics round each sample weight down to a whole number."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

metric = keras.metrics.MeanIoU(2, **{"dtype": "float32"} if WORKAROUND else {})
metric.update_state([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[0.3, 0.3, 0.3, 0.1])

# Keras 2's docs give this example.
np.testing.assert_allclose(metric.result(), 0.238095, rtol=1e-4)
