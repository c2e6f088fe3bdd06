"""Judges whether a trained model is materially worse than the reference's. Both are evaluated on one device."""

import functools
import math
from dataclasses import dataclass

from distbench.core.findings import magnitude
from distbench.core.schema import Figures, Reference, Trial
from distbench.judge import thresholds as t


@dataclass(frozen=True)
class Shortfall:
    """A loss or an accuracy that is materially worse than expected."""

    name: str
    value: float
    expected: float
    size: float
    """The drop in accuracy, or the excess loss as a share of what the reference gained by training."""


@dataclass(frozen=True)
class QualityStandard:
    """The figures that a trained model has to reach, as set by a reference."""

    figures: Figures
    margins: Figures
    """For each figure, how much worse it may be, given its range among the reference and its twins."""
    untrained_loss: float | None


def quality_standard(reference: Reference) -> QualityStandard:
    def margin(name: str) -> float:
        values = [run.on_one_device.get(name, math.nan) for run in (reference.run, *reference.twins)]
        return t.QUALITY_SPREAD_FACTOR * (max(values) - min(values)) if all(map(math.isfinite, values)) else math.inf

    figures = reference.run.on_one_device
    return QualityStandard(figures, {name: margin(name) for name in figures}, reference.untrained.get("loss"))


def accuracy_names(figures: Figures) -> list[str]:
    return list(filter(_is_accuracy, figures))


@functools.cache
def _is_accuracy(name: str) -> bool:
    return "accuracy" in name.lower() or name.split("_")[-1] == "acc"


def _accuracy_shortfall(figures: Figures, expected: QualityStandard) -> Shortfall | None:
    for name in accuracy_names(expected.figures):
        drop = expected.figures[name] - figures.get(name, math.nan)
        if drop > t.ACCURACY_DROP + expected.margins[name]:
            return Shortfall(name, figures[name], expected.figures[name], drop)
    return None


def _loss_shortfall(figures: Figures, expected: QualityStandard) -> Shortfall | None:
    loss, expected_loss = figures.get("loss"), expected.figures.get("loss", math.nan)
    if loss is None or not math.isfinite(expected_loss):
        return None
    gain = 0.0 if expected.untrained_loss is None else magnitude(expected.untrained_loss - expected_loss)
    excess = (math.inf if math.isnan(loss) else loss - expected_loss) - expected.margins["loss"]
    if any(
        excess > (factor - 1) * abs(expected_loss) and excess > share_lost * gain for factor, share_lost in t.WORSE_LOSS
    ):
        return Shortfall("loss", loss, expected_loss, magnitude(loss - expected_loss) / max(gain, t.SERIES_FLOOR))
    return None


def shortfall(figures: Figures, expected: QualityStandard, *, random: bool = False) -> Shortfall | None:
    """The figure by which a model is materially worse than the standard, or None if it is not worse.

    A model is judged by its accuracy if it has one, and otherwise by its loss. A few seeds say little about a model
    that is `random`, so its drop in accuracy counts only if its loss is higher too.
    """
    if not accuracy_names(expected.figures):
        return _loss_shortfall(figures, expected)
    highest_loss = expected.figures.get("loss", math.nan) + expected.margins.get("loss", math.nan)
    loss_is_higher = not figures.get("loss", math.inf) <= highest_loss
    return _accuracy_shortfall(figures, expected) if loss_is_higher or not random else None


def random_shortfall(trial: Trial) -> Shortfall | None:
    """The shortfall of a training with its randomness on, against the reference's runs from several seeds."""
    if not (trial.run and trial.run.finite and trial.reference.run.finite):
        return None
    return shortfall(trial.run.on_one_device, quality_standard(trial.reference), random=True)


def failure_to_learn(reference: Reference) -> str | None:
    """A remark for the report if training hardly lowered the reference's loss, or else None."""
    before, after = reference.untrained.get("loss"), reference.run.on_one_device.get("loss")
    if before is None or after is None or before - after > t.LEAST_LEARNING * abs(before):
        return None
    return f"the model does not learn on one device either: its loss goes from {before:.4g} to {after:.4g}"
