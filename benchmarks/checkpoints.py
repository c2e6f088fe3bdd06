"""Saving a trained model, loading it again and training on, for after_fit()."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from .backends import on_jax


def _flat(variables: Any) -> Any:
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def reload_and_resume(model: keras.Model, x: Any, y: Any, batch_size: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "checkpoint.keras"))
        model.save(path)
        with contextlib.nullcontext() if on_jax() else model.distribute_strategy.scope():
            loaded = keras.models.load_model(path)
    weights, steps = _flat(loaded.weights), loaded.optimizer.iterations.numpy()
    history = loaded.fit(x, y, batch_size=batch_size, shuffle=False, verbose=0).history
    return {
        "the reloaded weights": weights,
        "the reloaded step count": steps,
        "the updates after resuming": _flat(loaded.weights) - weights,
        "the loss after resuming": history["loss"],
    }
