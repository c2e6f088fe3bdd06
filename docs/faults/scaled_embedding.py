"""On TensorFlow, `loss_scale_factor` crashes on the sparse gradient of an Embedding."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

if WORKAROUND:
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=8.0)
else:
    optimizer = keras.optimizers.SGD(loss_scale_factor=8.0)
model = keras.Sequential([keras.Input((), dtype="int32"), keras.layers.Embedding(4, 1)])
model.compile(optimizer, "mse")
model.fit(np.arange(4), np.ones((4, 1)), verbose=0)
