"""A healthy workload with the state that a law could most easily lose."""

import keras
import numpy as np

from distbench import Workload


class Lawful(Workload):
    strategies = ["single+reload", "single+grouped", "single+by-batch", "single+counted", "mirrored-2+resume"]
    batch_size = 8
    epochs = 3
    fit_options = {"validation_split": 0.25}

    def model(self):
        layers = keras.layers
        body = [layers.Dense(8, "tanh"), layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(1)]
        model = keras.Sequential([keras.Input((4,)), *body])
        model.compile(keras.optimizers.SGD(0.05, momentum=0.5), "mse", metrics=["mae"])
        return model

    def data(self):
        x = np.random.RandomState(0).normal(size=(64, 4)).astype("float32")
        return x, x.sum(axis=1, keepdims=True)

    def callbacks(self):
        return [keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=10)]
