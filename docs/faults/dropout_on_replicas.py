"""Under MirroredStrategy, every replica draws the same dropout mask."""

import sys

import keras
import numpy as np
import tensorflow as tf

WORKAROUND = "--workaround" in sys.argv
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


class OwnDropout(keras.layers.Layer):
    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.dropout(x, 0.5) if training else x


strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    dropout = OwnDropout() if WORKAROUND else keras.layers.Dropout(0.5)
step = tf.function(lambda: strategy.run(lambda: dropout(tf.ones((1, 100)), training=True)))
first, second = strategy.experimental_local_results(step())

assert not np.array_equal(first, second), "the replicas dropped the same values"
