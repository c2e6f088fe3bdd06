"""Workloads whose fault shows only with their real input, in their memory, or in a model saved on another release."""

import time

import keras
import numpy as np
import tensorflow as tf

from distbench import Workload

IS_NEW = keras.__version__ == "3.10.0"
X = np.random.RandomState(0).normal(size=(128, 4)).astype("float32")
Y = X.sum(axis=1, keepdims=True)


class _Linear(Workload):
    strategies = []
    batch_size = 16

    def model(self):
        self.strategy = tf.distribute.get_strategy()
        model = keras.Sequential([keras.Input((4,)), *self.layers(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def layers(self):
        return []

    def data(self):
        return X, Y


class Bag(keras.Model):
    def __init__(self):
        super().__init__()
        self.table = self.add_weight(name="table", shape=(9, 1), initializer="random_normal")

    def call(self, tokens):
        return tf.reduce_mean(tf.gather(tf.convert_to_tensor(self.table), tokens), axis=1)


class RaggedTokens(Workload):
    def model(self):
        model = Bag()
        model.compile("sgd", "mse")
        return model

    def batches(self):
        tokens = tf.ragged.constant([list(range(1 + at % 7)) for at in range(32)])
        return tf.data.Dataset.from_tensor_slices((tokens, Y[:32])).batch(8)


class FromFunction(_Linear):
    strategies = ["mirrored-2"]
    fit_options = {"steps_per_epoch": 4}
    strategy = tf.distribute.get_strategy()

    def batches(self):
        return self.strategy.distribute_datasets_from_function(
            lambda context: (
                tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(context.get_per_replica_batch_size(16))
            )
        )


class RepeatsOnReplicas(_Linear):
    strategies = ["mirrored-2"]
    strategy = tf.distribute.get_strategy()

    def batches(self):
        copies = self.strategy.num_replicas_in_sync
        return tf.data.Dataset.from_tensor_slices((X, Y)).take(len(X) // copies).repeat(copies).batch(16)


class _Batches(keras.utils.Sequence):
    def __init__(self, seconds=0.0):
        super().__init__()
        self.seconds = seconds

    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return X[16 * index : 16 * (index + 1)], Y[16 * index : 16 * (index + 1)]


class Stalls(_Linear):
    def batches(self):
        return _Batches(0.04 * IS_NEW)


class Hoards(_Linear):
    def callbacks(self):
        kept = []
        return [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: kept.append(np.ones(IS_NEW * 10**6)))]


class Scale(keras.layers.Layer):
    def __init__(self, factor=1.0, **options):
        super().__init__(**options)
        self.factor = factor

    def call(self, x):
        return self.factor * x

    def get_config(self):
        return super().get_config() | {"factor": self.factor}

    @classmethod
    def from_config(cls, config):
        return cls(**config | ({"factor": 1.0} if IS_NEW else {}))


class Forgets(_Linear):
    def layers(self):
        return [Scale(0.5)]
