"""An unrolled recurrent layer that runs backwards zeroes the outputs of the wrong steps."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

layer = keras.layers.SimpleRNN(2, return_sequences=True, unroll=not WORKAROUND)
both_ways = keras.layers.Bidirectional(layer, merge_mode=None)
_, backward = both_ways(np.ones((1, 4, 1), "float32"), mask=keras.ops.array([[True, False, True, True]]))

np.testing.assert_equal(np.asarray(backward).any(axis=-1), [[True, False, True, True]])
