"""A custom training loop, with the workload's own step or a standard one. It calls callbacks as fit() does."""

import itertools
from typing import Any

import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.framework import StepFunction


def run_loop(model: Any, step: StepFunction, dataset: Any, callbacks: list[Any], options: dict[str, Any]) -> None:
    """Trains by calling `step` on each batch of `dataset`. `options` are the keyword arguments that fit() would get.

    `step` returns figures for the whole batch, over all replicas. An epoch's figures are the means over its steps.
    """
    epochs, steps = options["epochs"], options.get("steps_per_epoch")
    events = keras.callbacks.CallbackList(callbacks, model=model, epochs=epochs, steps=steps, verbose=0)
    model.stop_training = False
    events.on_train_begin()
    batches = itertools.chain.from_iterable(itertools.repeat(dataset))
    means: dict[str, float] = {}
    for epoch in range(options.get("initial_epoch", 0), epochs):
        events.on_epoch_begin(epoch)
        step_figures = []
        for index, batch in enumerate(itertools.islice(batches, steps) if steps else dataset):
            events.on_train_batch_begin(index)
            step_figures.append(keras_compat.figures(step(batch)))
            events.on_train_batch_end(index, dict(step_figures[-1]))
            if model.stop_training:
                break
        means = {name: float(np.mean([each[name] for each in step_figures])) for name in step_figures[0]}
        events.on_epoch_end(epoch, means)
        if model.stop_training:
            break
    events.on_train_end(means)
