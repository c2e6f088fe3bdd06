"""What a workload's fixed tolerance bands would say. They cannot tell chaos from a fault, so they only inform."""

import math

from distbench.core.findings import percent
from distbench.core.schema import Trial


def outside_band(value: float, expected: float, band: tuple[float, float]) -> bool:
    absolute, relative = band
    return not abs(value - expected) <= absolute + relative * abs(expected)


def describe_bands(trial: Trial) -> str:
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
