"""The loss curves and the table of figures that the HTML report shows for one case."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from distbench.core.schema import Record, Run, Trial
from distbench.judge.upgrade import CaseComparison

# The plot's area, in the units of the SVG picture. The labels lie outside it.
WIDTH, HEIGHT = 400, 150
# A model with many outputs reports dozens of figures.
_MOST_FIGURES = 8


@dataclass(frozen=True)
class Line:
    style: str
    label: str
    path: str


@dataclass(frozen=True)
class Plot:
    lines: list[Line]
    lowest: float
    highest: float
    last_step: int
    is_logarithmic: bool


@dataclass(frozen=True)
class Evidence:
    plot: Plot | None
    columns: list[str]
    rows: list[tuple[str, list[str]]]
    """The name of each figure, and its value in each column."""
    neutralised: list[str]
    """What was switched off in these trainings."""


def evidence(case: CaseComparison) -> Evidence | None:
    """What was measured on each stack and on one device, or None if nothing trained."""
    runs = dict(_runs(*case.records)) if case.records else {}
    if not runs:
        return None
    reported = {style: run.epochs[-1].figures for style, run in runs.items()}
    evaluated = {style: run.on_one_device for style, run in runs.items()}
    old, new = case.outcomes
    speed = {"old": {"examples a second": old.throughput}, "new": {"examples a second": new.throughput}}
    rows = [
        (label.format(name), [_number(tables.get(style, {}).get(name)) for style in runs])
        for label, tables in [
            ("{}, as the last epoch reported it", reported),
            ("{} of the trained weights, on one device", evaluated),
            ("{}", speed if old.timed and new.timed else {}),
        ]
        for name in list(dict.fromkeys(name for table in tables.values() for name in table))[:_MOST_FIGURES]
    ]
    labels = {"old": old.stack, "new": new.stack, "reference": f"one device, {new.stack}"}
    trials = filter(None, _comparable_trials(*case.records) if case.records else ())
    neutralised = {name for each in trials for name in each.reference.neutralised}
    return Evidence(_plot(runs, labels), [labels[style] for style in runs], rows, sorted(neutralised))


def _comparable_trials(old: Record, new: Record) -> list[Trial | None]:
    """The trials with randomness switched off, so that healthy curves lie on top of each other.

    If a backend has left it on, the other side's trial as written is the one that matches.
    """
    is_left_on = any(each.exact and each.exact.reference.left_on for each in (old, new))
    return [(each.as_written or each.exact) if is_left_on else each.exact for each in (old, new)]


def _runs(old: Record, new: Record) -> Iterator[tuple[str, Run]]:
    before, after = _comparable_trials(old, new)
    if before and old.stack != new.stack:
        yield "old", before.subject
    if after:
        yield "new", after.subject
    if after and after.run:
        yield "reference", after.reference.run


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _plot(runs: dict[str, Run], labels: dict[str, str]) -> Plot | None:
    losses = [loss for run in runs.values() for loss in run.curve.loss if math.isfinite(loss)]
    if not any(losses):
        return None
    lowest, highest, last_step = min(losses), max(losses), max(run.curve.steps[-1] for run in runs.values())
    is_logarithmic = 0 < 100 * lowest < highest
    scale = math.log if is_logarithmic else float

    def point(step: int, loss: float) -> str:
        height = (scale(loss) - scale(lowest)) / ((scale(highest) - scale(lowest)) or 1)
        return f"{WIDTH * (step - 1) / max(last_step - 1, 1):.1f},{HEIGHT * (1 - height):.1f}"

    lines = []
    for style, run in runs.items():
        points = [point(*each) for each in zip(run.curve.steps, run.curve.loss, strict=True) if math.isfinite(each[1])]
        ending = f" (not finite from step {run.first_nan_step})" if run.first_nan_step else ""
        lines.append(Line(style, labels[style] + ending, f"M{'L'.join(points)}h0" if points else ""))
    return Plot(lines, lowest, highest, last_step, is_logarithmic)
