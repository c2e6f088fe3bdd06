"""Shows a callback several batches as one step, so that trainings with steps of different sizes can be compared."""

from typing import Any

import keras


class Strided(keras.callbacks.Callback):
    """Passes on the beginning of every `stride` batches and their end, where an epoch's last group may be shorter."""

    def __init__(self, callback: Any, stride: int) -> None:
        super().__init__()
        self._callback, self._stride = callback, stride

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        self._callback.set_model(model)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._callback.on_epoch_begin(epoch, logs)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch % self._stride == 0:
            self._callback.on_train_batch_begin(batch // self._stride, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if (batch + 1) % self._stride == 0 or batch + 1 == self.params["steps"]:
            self._callback.on_train_batch_end(batch // self._stride, logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._callback.on_epoch_end(epoch, logs)
