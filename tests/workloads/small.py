"""A small problem that trains in a moment, shared by the test workloads."""

import keras
import numpy as np
import tensorflow as tf

from distbench import Workload


def blobs(count=256, seed=0):
    centres = np.random.RandomState(99).normal(size=(3, 8))
    random = np.random.RandomState(seed)
    labels = random.randint(3, size=count)
    return (centres[labels] + random.normal(size=(count, 8))).astype("float32"), labels


def replicas():
    return tf.distribute.get_strategy().num_replicas_in_sync


class Small(Workload):
    strategies = ["mirrored-2"]
    batch_size = 16
    epochs = 2

    def hidden(self):
        return [keras.layers.Dense(16, activation="relu")]

    def optimizer(self):
        return keras.optimizers.SGD(0.1)

    def metrics(self):
        return ["accuracy"]

    def model(self):
        model = keras.Sequential([keras.Input((8,)), *self.hidden(), keras.layers.Dense(3, activation="softmax")])
        model.compile(self.optimizer(), "sparse_categorical_crossentropy", metrics=self.metrics())
        return model

    def data(self):
        return blobs()
