"""Workloads that behave differently on Keras 3.9.2, standing in for faults that no release has."""

import time

import keras
from small import Small

AFFECTED = keras.__version__ == "3.9.2"


class OtherRate(Small):
    strategies = []

    def optimizer(self):
        return keras.optimizers.SGD(0.101 if AFFECTED else 0.1)


class OtherMetric(Small):
    strategies = []

    def metrics(self):
        def hits(labels, scores):
            return (0.9 if AFFECTED else 1.0) * keras.metrics.sparse_categorical_accuracy(labels, scores)

        return [hits]


class Slow(Small):
    strategies = []
    epochs = 1

    def model(self):
        model = super().model()
        model.make_train_function()
        step = model.train_function

        def slowed(iterator):
            time.sleep(0.1 * AFFECTED)
            return step(iterator)

        model.train_function = slowed
        return model
