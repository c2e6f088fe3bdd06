"""Is a trained model materially worse than the reference's? Both are evaluated on one device."""

import math
from dataclasses import dataclass

from distbench.judge import thresholds as t
from distbench.judge.findings import magnitude
from distbench.records.schema import Figures, Reference


@dataclass(frozen=True)
class Shortfall:
    name: str
    value: float
    expected: float
    size: float


def accuracy_names(figures: Figures) -> list[str]:
    return [name for name in figures if "accuracy" in name.lower() or name.split("_")[-1] == "acc"]


def _margin(reference: Reference, name: str) -> float:
    values = [run.on_one_device.get(name, math.nan) for run in (reference.run, *reference.twins)]
    return t.QUALITY_SPREAD_FACTOR * max(magnitude(one - other) for one in values for other in values)


def _accuracy_shortfall(figures: Figures, reference: Reference) -> Shortfall | None:
    expected = reference.run.on_one_device
    for name in accuracy_names(expected):
        drop = expected[name] - figures.get(name, math.nan)
        if drop > t.ACCURACY_DROP + _margin(reference, name):
            return Shortfall(name, figures[name], expected[name], drop)
    return None


def _loss_shortfall(figures: Figures, reference: Reference) -> Shortfall | None:
    loss, expected = figures.get("loss"), reference.run.on_one_device.get("loss", math.nan)
    if loss is None or not math.isfinite(expected):
        return None
    gain = magnitude(reference.untrained.get("loss", expected) - expected)
    excess = (math.inf if math.isnan(loss) else loss - expected) - _margin(reference, "loss")
    if any(excess > (times - 1) * abs(expected) and excess > lost * gain for times, lost in t.WORSE_LOSS):
        return Shortfall("loss", loss, expected, magnitude(loss - expected) / max(gain, t.SERIES_FLOOR))
    return None


def shortfall(figures: Figures, reference: Reference, *, random: bool = False) -> Shortfall | None:
    """By accuracy where there is one. A few seeds say little of a `random` model, so its loss must agree."""
    by_loss = _loss_shortfall(figures, reference)
    if not accuracy_names(reference.run.on_one_device):
        return by_loss
    loss_is_higher = not figures.get("loss", math.inf) <= _highest_loss(reference)
    return _accuracy_shortfall(figures, reference) if loss_is_higher or not random else None


def _highest_loss(reference: Reference) -> float:
    return reference.run.on_one_device.get("loss", -math.inf) + _margin(reference, "loss")


def failure_to_learn(reference: Reference) -> str | None:
    before, after = reference.untrained.get("loss"), reference.run.on_one_device.get("loss")
    if before is None or after is None or before - after > t.LEAST_LEARNING * abs(before):
        return None
    return f"the model does not learn on one device either: its loss goes from {before:.4g} to {after:.4g}"
