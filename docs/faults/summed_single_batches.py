"""Under MirroredStrategy, train_on_batch() gives each replica the whole batch, which doubles a summed loss."""

import sys

import keras
import numpy as np
import tensorflow as tf

WORKAROUND = "--workaround" in sys.argv
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.1), keras.losses.MeanAbsoluteError(reduction="sum"))
x = y = np.ones((4, 1), "float32")
if WORKAROUND:
    model.fit(x, y, batch_size=len(x), verbose=0)
else:
    model.train_on_batch(x, y)

# Each of the four examples has a gradient of -1.
np.testing.assert_allclose(model.get_weights()[0], 0.4, rtol=1e-4)
