"""What the callbacks that monitor a figure do, given its value after each epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def _gains(scores: Sequence[float], monitor: str, mode: str = "auto", **_: Any) -> tuple[Any, int]:
    """The scores with the sign that makes more better, and that sign."""
    sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
    return sign * np.array(scores), sign


def early_stopping(scores: Sequence[float], patience: int, min_delta: float, **a: Any) -> tuple[int, int]:
    """How many epochs are trained, and after how many the best one ends."""
    gains, sign = _gains(scores, **a)
    start, best = a.get("start_from_epoch", 0), -np.inf
    best_epoch, last_progress = start, start - 1
    for epoch in range(start, len(gains)):
        if gains[epoch] > best + min_delta:
            best, best_epoch = gains[epoch], epoch
            if "baseline" not in a or best > sign * a["baseline"] + min_delta:
                last_progress = epoch
        if epoch - last_progress >= patience:
            break
    return epoch + 1, best_epoch + 1


def reduced_rates(
    scores: Sequence[float], rate: float, pause: int, factor: float, patience: int, min_delta: float, **a: Any
) -> list[float]:
    """Each epoch's learning rate. After a reduction, `pause` epochs do not count against the patience."""
    rates, best, waited = [], -np.inf, 0
    for gain in _gains(scores, **a)[0]:
        rates.append(rate)
        if gain > best + min_delta:
            best, waited = gain, min(waited + 1, 0)
        elif (waited := waited + 1) >= patience:
            rate, waited = max(rate * factor, a["min_lr"]), -pause
    return rates


def saved_epochs(scores: Sequence[float], steps_per_epoch: int, **a: Any) -> list[int]:
    """The epochs, counted from 1, after which ModelCheckpoint saves."""
    epochs = range(1, len(scores) + 1)
    if not a.get("save_best_only"):
        return [epoch for epoch in epochs if epoch * steps_per_epoch % a["save_freq"] == 0]
    gains, sign = _gains(scores, **a)
    return [
        each for each in epochs if gains[each - 1] > gains[: each - 1].max(initial=sign * a["initial_value_threshold"])
    ]
