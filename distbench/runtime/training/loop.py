"""A custom training loop, with the workload's own step or a standard one. It calls callbacks as fit() does."""

import itertools
from typing import Any

import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.framework import StepFunction


def run_loop(model: Any, step: StepFunction, dataset: Any, callbacks: list[Any], options: dict[str, Any]) -> None:
    """`step` takes a batch of `dataset`, and gives whole figures. An epoch's are the means of its steps'."""
    epochs, steps = options["epochs"], options.get("steps_per_epoch")
    events = keras.callbacks.CallbackList(callbacks, model=model, epochs=epochs, steps=steps, verbose=0)
    model.stop_training = False
    events.on_train_begin()
    batches = itertools.chain.from_iterable(itertools.repeat(dataset))
    means: dict[str, float] = {}
    for epoch in range(options.get("initial_epoch", 0), epochs):
        events.on_epoch_begin(epoch)
        seen = []
        for index, batch in enumerate(itertools.islice(batches, steps) if steps else dataset):
            events.on_train_batch_begin(index)
            seen.append(keras_compat.figures(step(batch)))
            events.on_train_batch_end(index, dict(seen[-1]))
            if model.stop_training:
                break
        means = {name: float(np.mean([each[name] for each in seen])) for name in seen[0]}
        events.on_epoch_end(epoch, means)
        if model.stop_training:
            break
    events.on_train_end(means)
