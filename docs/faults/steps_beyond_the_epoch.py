"""With `steps_per_execution`, an epoch takes more steps than `steps_per_epoch` if that is no multiple of it."""

import itertools
import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv
STEPS = 6 if WORKAROUND else 4

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", steps_per_execution=3)
batches = ((np.ones((2, 1)), np.ones((2, 1))) for _ in itertools.count())
model.fit(batches, steps_per_epoch=STEPS, verbose=0)

np.testing.assert_equal(model.optimizer.iterations.numpy(), STEPS)
