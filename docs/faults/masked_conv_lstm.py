"""On JAX, a convolutional LSTM crashes on a mask."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

x, layer = np.ones((3, 2, 5, 1), "float32"), keras.layers.ConvLSTM1D(2, 2)
layer.unroll = WORKAROUND
output = layer(x, mask=keras.ops.array([[True, False]] * 3))

np.testing.assert_allclose(output, layer(x[:, :1]), rtol=1e-4)
