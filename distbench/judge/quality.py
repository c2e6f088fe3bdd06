"""Is a trained model materially worse than the reference's? Both are evaluated on one device."""

import functools
import math
from dataclasses import dataclass

from distbench.core.findings import magnitude
from distbench.core.schema import Figures, Reference, Trial
from distbench.judge import thresholds as t


@dataclass(frozen=True)
class Shortfall:
    name: str
    value: float
    expected: float
    size: float


@dataclass(frozen=True)
class Standard:
    """What a reference sets for a trained model."""

    figures: Figures
    margins: Figures
    """For each figure, what the range among the reference and its twins allows."""
    untrained_loss: float | None


def standard(reference: Reference) -> Standard:
    def margin(name: str) -> float:
        values = [run.on_one_device.get(name, math.nan) for run in (reference.run, *reference.twins)]
        return t.QUALITY_SPREAD_FACTOR * (max(values) - min(values)) if all(map(math.isfinite, values)) else math.inf

    figures = reference.run.on_one_device
    return Standard(figures, {name: margin(name) for name in figures}, reference.untrained.get("loss"))


def accuracy_names(figures: Figures) -> list[str]:
    return list(filter(_is_accuracy, figures))


@functools.cache
def _is_accuracy(name: str) -> bool:
    return "accuracy" in name.lower() or name.split("_")[-1] == "acc"


def _accuracy_shortfall(figures: Figures, expected: Standard) -> Shortfall | None:
    for name in accuracy_names(expected.figures):
        drop = expected.figures[name] - figures.get(name, math.nan)
        if drop > t.ACCURACY_DROP + expected.margins[name]:
            return Shortfall(name, figures[name], expected.figures[name], drop)
    return None


def _loss_shortfall(figures: Figures, expected: Standard) -> Shortfall | None:
    loss, wanted = figures.get("loss"), expected.figures.get("loss", math.nan)
    if loss is None or not math.isfinite(wanted):
        return None
    gain = 0.0 if expected.untrained_loss is None else magnitude(expected.untrained_loss - wanted)
    excess = (math.inf if math.isnan(loss) else loss - wanted) - expected.margins["loss"]
    if any(excess > (times - 1) * abs(wanted) and excess > lost * gain for times, lost in t.WORSE_LOSS):
        return Shortfall("loss", loss, wanted, magnitude(loss - wanted) / max(gain, t.SERIES_FLOOR))
    return None


def shortfall(figures: Figures, expected: Standard, *, random: bool = False) -> Shortfall | None:
    """By accuracy where there is one. A few seeds say little of a `random` model, so its loss must agree."""
    if not accuracy_names(expected.figures):
        return _loss_shortfall(figures, expected)
    highest_loss = expected.figures.get("loss", math.nan) + expected.margins.get("loss", math.nan)
    loss_is_higher = not figures.get("loss", math.inf) <= highest_loss
    return _accuracy_shortfall(figures, expected) if loss_is_higher or not random else None


def random_shortfall(trial: Trial) -> Shortfall | None:
    """Of a training as written, against the reference's seeds."""
    if not (trial.run and trial.run.finite and trial.reference.run.finite):
        return None
    return shortfall(trial.run.on_one_device, standard(trial.reference), random=True)


def failure_to_learn(reference: Reference) -> str | None:
    before, after = reference.untrained.get("loss"), reference.run.on_one_device.get("loss")
    if before is None or after is None or before - after > t.LEAST_LEARNING * abs(before):
        return None
    return f"the model does not learn on one device either: its loss goes from {before:.4g} to {after:.4g}"
