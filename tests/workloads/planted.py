"""Faults planted in real training. Each acts only when there is more than one replica."""

import keras
import tensorflow as tf
from small import Small, replicas


def scaled(base, factor, **options):
    """An optimizer that multiplies gradients by factor(step, variable's index)."""

    class Scaled(base):
        def apply(self, grads, variables=None):
            step = tf.cast(self.iterations, "float32") + 1
            return super().apply([grad * factor(step, index) for index, grad in enumerate(grads)], variables)

    return (Scaled if replicas() > 1 else base)(**options)


class OnePercentBehindDropout(Small):
    def hidden(self):
        return [keras.layers.Dense(16, activation="relu"), keras.layers.Dropout(0.3)]

    def optimizer(self):
        return scaled(keras.optimizers.SGD, lambda step, index: 1.01, learning_rate=0.1)


class SummedUnderAdam(Small):
    def optimizer(self):
        return scaled(keras.optimizers.Adam, lambda step, index: 2.0)


class OneBadStep(Small):
    """Only one bias, and only at a step that is not sampled."""

    epochs = 6

    def optimizer(self):
        def factor(step, index):
            return tf.where(step == 54, 3.0, 1.0) if index == 1 else 1.0

        return scaled(keras.optimizers.SGD, factor, learning_rate=0.1)


class WrongMetric(Small):
    def metrics(self):
        factor = 0.9 if replicas() > 1 else 1.0

        def hits(labels, scores):
            return factor * keras.metrics.sparse_categorical_accuracy(labels, scores)

        return [hits]


class RuinedByCallback(Small):
    def callbacks(self):
        class Ruin(keras.callbacks.Callback):
            def on_train_end(self, logs=None):
                self.model.set_weights([-weights for weights in self.model.get_weights()])

        return [Ruin()] if replicas() > 1 else []
