"""Under MirroredStrategy, the replicas' Dice losses are summed, so updates are too long."""

import sys

import keras
import numpy as np
import tensorflow as tf

WORKAROUND = "--workaround" in sys.argv
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def update(strategy: tf.distribute.Strategy) -> np.ndarray:
    with strategy.scope():
        layer = keras.layers.Dense(2, activation="sigmoid", use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile("sgd", keras.losses.Dice(axis=(1,) if WORKAROUND else None))
    # The examples are all the same, so it cannot matter how the batch is divided.
    model.fit(np.ones((4, 1)), np.tile([1.0, 0.0], (4, 1)), verbose=0)
    return model.get_weights()[0]


on_replicas = update(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
np.testing.assert_allclose(on_replicas, update(tf.distribute.get_strategy()), rtol=1e-3)
