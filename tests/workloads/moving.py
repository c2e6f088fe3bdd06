"""A user's model that runs on either backend, although one of its strategies needs TensorFlow."""

import keras
import numpy as np

from distbench import Workload


class Network(keras.Model):
    """It is built at its first call, draws random numbers and uses batch statistics."""

    def __init__(self):
        super().__init__()
        self.hidden, self.head = keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)
        self.normalise, self.drop = keras.layers.BatchNormalization(momentum=0.5), keras.layers.Dropout(0.1)

    def call(self, inputs, training=None):
        return self.head(self.drop(self.normalise(self.hidden(inputs), training=training), training=training))


class Portable(Workload):
    strategies = ["mirrored-2", "central-storage-2"]
    batch_size, epochs = 16, 2

    def model(self):
        model = Network()
        model.compile(keras.optimizers.SGD(0.05), "mse", metrics=["mae"])
        return model

    def data(self):
        x = np.random.RandomState(0).randn(96, 4).astype("float32")
        return x, x.sum(axis=1, keepdims=True)
