"""EarlyStopping goes on past its `patience` while the loss falls, though it is above the `baseline`."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv


class StrictStopping(keras.callbacks.EarlyStopping):
    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.wait >= self.patience:
            self.model.stop_training = True


stopping = (StrictStopping if WORKAROUND else keras.callbacks.EarlyStopping)("loss", patience=2, baseline=0.5)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mae")
history = model.fit(np.ones((1, 1)), np.full((1, 1), 10.0), epochs=9, callbacks=[stopping], verbose=0)

# The docs say: "If no epoch improves on baseline, training will run for patience epochs".
np.testing.assert_equal(len(history.epoch), 2)
