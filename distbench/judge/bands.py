"""Describes whether a run lies within the fixed tolerance bands that its workload declares.

Fixed bands cannot tell chaotic training from a fault, so they are shown for information and decide nothing.
"""

import math

from distbench.core.findings import percent
from distbench.core.schema import Trial


def outside_band(value: float, expected: float, band: tuple[float, float]) -> bool:
    """Whether `value` is further from `expected` than the absolute and relative tolerance allow. NaN is outside."""
    absolute, relative = band
    return not abs(value - expected) <= absolute + relative * abs(expected)


def describe_bands(trial: Trial) -> str:
    """A sentence that compares the last step's figures with their bands, or "" if there is nothing to compare."""
    if not (trial.run and trial.reference.bands):
        return ""
    parts = []
    for name, band in trial.reference.bands.items():
        value, expected = (run.last_figures.get(name, math.nan) for run in (trial.run, trial.reference.run))
        if name not in trial.reference.run.last_figures:
            parts.append(f"{name} is not reported")
            continue
        place = "outside" if outside_band(value, expected, band) else "within"
        parts.append(f"{name} {value:.4g} against {expected:.4g} is {place} {band[0]:g} + {percent(band[1])}")
    return f"fixed bands, which decide nothing: at the last step {', and '.join(parts)}"
