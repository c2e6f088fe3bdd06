"""A user's model whose batches repeat tokens, which Keras 3 on TensorFlow trains wrongly with Adam."""

import keras
import numpy as np

from distbench import Workload


class FewTokens(Workload):
    strategies = []

    def model(self):
        model = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Embedding(5, 1)])
        model.compile(keras.optimizers.Adam(0.02), "mse")
        return model

    def data(self):
        tokens = np.random.RandomState(0).randint(5, size=(128, 3)).astype("int32")
        return tokens, (tokens[..., None] / 5).astype("float32")
