"""Under CentralStorageStrategy, a `kernel_constraint` crashes fit()."""

import sys

import keras
import numpy as np
import tensorflow as tf

WORKAROUND = "--workaround" in sys.argv
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

constraint = keras.constraints.NonNeg()
with tf.distribute.experimental.CentralStorageStrategy(["CPU:0", "CPU:1"], "CPU:0").scope():
    layer = keras.layers.Dense(1, kernel_constraint=None if WORKAROUND else constraint)
    model = keras.Sequential([keras.Input((2,)), layer])
    model.compile(keras.optimizers.SGD(1.0), "mse")
constrain = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda batch, logs: layer.kernel.assign(constraint(layer.kernel))
)
model.fit(np.ones((4, 2)), np.full((4, 1), -9.0), callbacks=[constrain] if WORKAROUND else [], verbose=0)

assert model.get_weights()[0].min() >= 0
