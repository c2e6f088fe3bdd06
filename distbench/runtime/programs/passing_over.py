"""Gets a script past a call of fit() without training, so that a later call starts from the same weights everywhere."""

from typing import Any

import keras

from distbench.backends import keras_compat
from distbench.runtime.programs.running import Fit
from distbench.runtime.training.batches import Batches
from distbench.runtime.training.data import Data, first_batch
from distbench.runtime.training.state import State, read_state, write_state

# The callbacks are run for at most this many epochs. They are the last, whose checkpoints a script is likely to load.
_MOST_EPOCHS = 30


class _UndoSteps(keras.callbacks.Callback):
    _state: State

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._state = read_state(self.model)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        write_state(self.model, self._state)


def build_as_fit_would(model: Any, batch: Batches) -> None:
    keras_compat.build_model(model, lambda: next(iter(batch.dataset(0)))[0])
    if keras_compat.optimizers(model) == [model.optimizer] and model.trainable_weights:
        keras_compat.build_optimizer(model.optimizer, model.trainable_weights)


def pass_over(fit: Fit, data: Data, batch_size: int) -> Any:
    """Runs the fit with one step in each epoch, and undoes each step. Its callbacks write their files as usual."""
    batch, arguments = first_batch(data.train, batch_size), fit.arguments
    build_as_fit_would(fit.model, batch)
    first, last = arguments.get("initial_epoch", 0), arguments.get("epochs", 1)
    history = fit.function(
        **batch.arguments(batch_size),
        **(first_batch(data.validation, batch_size).validation_arguments(batch_size) if data.validation else {}),
        initial_epoch=max(first, last - _MOST_EPOCHS),
        epochs=last,
        callbacks=[_UndoSteps(), *keras_compat.callback_list(arguments.get("callbacks"))],
        verbose=0,
    )
    if len(history.epoch) == _MOST_EPOCHS:  # the history repeats its last entry for the epochs that were left out
        history.epoch = list(range(first, last))
        for values in history.history.values():
            values += values[-1:] * (last - first - _MOST_EPOCHS)
    return history


def history_like(model: Any, recorded: dict[str, Any]) -> Any:
    """A History for the model with the attributes that `history_attributes` has taken from another."""
    history = keras.callbacks.History()
    history.set_model(model)
    vars(history).update(recorded)
    model.history = history
    return history


def history_attributes(history: Any) -> dict[str, Any]:
    figures = {
        name: [keras_compat.figures({"": each}).get("") for each in values] for name, values in history.history.items()
    }
    return {"epoch": history.epoch, "params": history.params, "history": figures}
