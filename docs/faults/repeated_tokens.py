"""On TensorFlow, Adam squares the gradient of each occurrence of a token, and not their sum."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

options = {"embeddings_regularizer": keras.regularizers.L2(0.0)} if WORKAROUND else {}
embedding = keras.layers.Embedding(1, 1, embeddings_initializer="zeros", **options)
model = keras.Sequential([keras.Input((4,), dtype="int32"), embedding])
model.compile(keras.optimizers.Adam(0.1), "mse")
model.train_on_batch(np.zeros((1, 4), "int32"), np.ones((1, 4, 1), "float32"))

# Adam's first step is as long as its learning rate, whatever the gradient is.
np.testing.assert_allclose(model.get_weights()[0], 0.1, rtol=1e-3)
