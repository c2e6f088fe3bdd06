"""Workloads for a parameter server."""

import keras
import numpy as np
import tensorflow as tf

from distbench import Workload


class Served(Workload):
    """Its last batch is short, and it validates after each epoch."""

    batch_size, epochs = 16, 2
    strategies = ["parameter-server-2", "parameter-server-2+loop"]

    def model(self):
        layers = [keras.layers.Dense(8, activation="relu"), keras.layers.Dense(3, activation="softmax")]
        model = keras.Sequential([keras.Input((4,)), *layers])
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self, count=72):
        x = np.random.RandomState(count).normal(size=(count, 4)).astype("float32")
        return x, x[:, :3].argmax(1)

    def validation_data(self):
        return self.data(40)
