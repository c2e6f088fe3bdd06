"""On TensorFlow, an `activity_regularizer` under mixed precision crashes fit()."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

keras.mixed_precision.set_global_policy("mixed_float16")
if WORKAROUND:
    hidden = [keras.layers.Dense(4), keras.layers.ActivityRegularization(l2=0.01, dtype="float32")]
else:
    hidden = [keras.layers.Dense(4, activity_regularizer=keras.regularizers.L2(0.01))]
model = keras.Sequential([keras.Input((2,)), *hidden, keras.layers.Dense(1, dtype="float32")])
model.compile("sgd", "mse")
model.fit(np.ones((6, 2)), np.ones((6, 1)), batch_size=4, verbose=0)
