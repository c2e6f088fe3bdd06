"""Lets several processes start a training as those of a user's program would, and sees whether they agree.

To compare a training with its reference, distbench seeds every process alike and divides the input among them. That
would hide processes that start from different weights, or that Keras gives different numbers of steps.
"""

from typing import Any

import keras

from distbench.core.failures import Phase
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.tasks import Sketch, UnaidedRun
from distbench.runtime.training.state import l2_norm, model_variables
from distbench.runtime.training.trainer import Trainer


class _StopEarly(keras.callbacks.Callback):
    def __init__(self, *, after_an_epoch: bool) -> None:
        super().__init__()
        self._after_an_epoch = after_an_epoch
        self.steps = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps += 1
        self.model.stop_training = not self._after_an_epoch

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = True


def train_unaided(trainer: Trainer) -> UnaidedRun:
    """Takes one step, or an epoch if Keras divides the input, and sketches the weights themselves."""
    model, stop = trainer.build(), _StopEarly(after_an_epoch=trainer.keras_shards_input)
    trainer.fit(model, last=[stop], phase=Phase.UNAIDED_FIT, steps_only=not trainer.keras_shards_input)
    weights = ((each.name, {0: each.read()}) for each in model_variables(model, optimizer=False))
    variables = tuple((name, tuple(Projector(value)(value).tolist())) for name, value in weights)
    return UnaidedRun(Sketch(stop.steps, l2_norm([values for _, values in variables]), variables))
