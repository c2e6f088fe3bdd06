"""On TensorFlow, ScheduleFreeAdamW has two faults.

Its momentum must start from the weights, but starts from zero if it is created while the first step is traced. And each
step reads the old momentum only after overwriting it.
"""

import sys

import keras
import numpy as np
import tensorflow as tf

WORKAROUND = "--workaround" in sys.argv


class Mended(keras.optimizers.ScheduleFreeAdamW):
    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        momentum = self._momentums[self._get_variable_index(variable)]
        old = tf.identity(momentum.value)
        super().update_step(gradient, variable, learning_rate)
        share = 1 / tf.cast(self.iterations + 1, variable.dtype)
        self.assign_add(variable, (1 - share) * (1 - self.beta_1) * (momentum - old))


model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")])
model.compile((Mended if WORKAROUND else keras.optimizers.ScheduleFreeAdamW)(0.1, beta_1=0.5), "mae")
if WORKAROUND:
    model.optimizer.build(model.trainable_variables)
model.fit(np.ones((3, 1)), np.full((3, 1), 10.0), batch_size=1, verbose=0)

# The gradient is constant, so the momentum is 1.1, 1.2 and 1.3. The weight lies halfway between its mean and its end.
np.testing.assert_allclose(model.get_weights()[0], 1.25, rtol=1e-4)
