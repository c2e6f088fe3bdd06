"""Judges the figures that Keras reported, which are its losses and metrics."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from distbench.core.findings import Finding, Kind, magnitude
from distbench.core.schema import Figures, Reference, Run, Trial
from distbench.judge import thresholds as t

# The `Reading.where` of a figure that evaluate() reported.
EVALUATE = "from evaluate()"

# The pattern of a finding that shows in the training figures of fit(), and not only in validation or evaluate().
IN_TRAINING = "in training"


@dataclass(frozen=True)
class Reading:
    """A reported figure, with the value that it should have and how far from that it may be."""

    name: str
    where: str
    """When it was reported, as a phrase for messages, such as "in epoch 2"."""
    value: float | None
    """None when the figure was not reported."""
    expected: float
    tolerance: float
    step: int | None = None
    worker: int = 0

    @property
    def is_wrong(self) -> bool:
        return self.value is None or magnitude(self.value - self.expected) > self.tolerance

    @property
    def gap(self) -> float:
        """The error relative to the expected value. A missing figure counts as if it were 0."""
        error = abs(self.expected) if self.value is None else magnitude(self.value - self.expected)
        return error / max(abs(self.expected), t.SERIES_FLOOR)

    def __str__(self) -> str:
        value = "missing" if self.value is None else f"{self.value:.4g}"
        return f"{self.name} {self.where}{f' on worker {self.worker}' if self.worker else ''} is {value}"


def is_loss(name: str) -> bool:
    return name == "loss" or name.endswith("_loss")


def _reading(
    reference: Reference,
    name: str,
    where: str,
    value: float | None,
    expected: float,
    scatter: float,
    weight_gap: float,
) -> Reading:
    """Builds a reading and works out its tolerance.

    The tolerance is the sum of rounding, the twins' scatter, and what the gap between the weights can explain. A metric
    also gets an allowance for the few examples that rounding can flip.
    """
    start = reference.untrained.get(name.removeprefix("val_"), 0.0)
    scale = max(abs(expected), abs(start) if math.isfinite(start) else 0.0)
    tolerance = max(t.FIGURE_FLOOR, t.FIGURE_ROUNDING_UNITS * reference.rounding) * abs(expected)
    tolerance += t.FIGURE_ZERO * scale
    if not is_loss(name) and name != "learning_rate":
        held_out = name.startswith("val_") or where == EVALUATE
        examples = reference.test_examples if held_out else reference.train_examples
        tolerance += max(t.METRIC_EXAMPLES / examples * min(scale or 1, 1), t.METRIC_FLOOR * abs(expected))
    tolerance += t.RUN_NOISE_FACTOR * (scatter + magnitude(weight_gap) * (scale or 1))
    return Reading(name, where, value, expected, tolerance)


def _twin_scatter(reference: Reference, figures_of: Callable[[Run], Figures]) -> Figures:
    """For each figure, the largest distance between a twin's value and the reference's."""
    scatter: Figures = {}
    reference_figures = figures_of(reference.run)
    for twin in reference.twins:
        for name, value in figures_of(twin).items():
            scatter[name] = max(scatter.get(name, 0.0), magnitude(value - reference_figures.get(name, value)))
    return scatter


def _readings(
    reference: Reference, where: str, values: Figures, expected: Figures, scatter: Figures, weight_gap: float = 0.0
) -> Iterator[Reading]:
    for name, wanted in expected.items():
        yield _reading(reference, name, where, values.get(name), wanted, scatter.get(name, 0.0), weight_gap)


def _epoch_figures(index: int, run: Run) -> Figures:
    return run.epochs[index].figures if index < len(run.epochs) else {}


def _epoch_readings(run: Run, reference: Reference) -> Iterator[Reading]:
    for index, (actual, expected) in enumerate(zip(run.epochs, reference.run.epochs, strict=False)):
        scatter = _twin_scatter(reference, functools.partial(_epoch_figures, index))
        yield from _readings(reference, f"in epoch {index + 1}", actual.figures, expected.figures, scatter, actual.gap)


def reference_readings(reference: Reference) -> Iterator[Reading]:
    """Yields every figure that the reference reported, with how far another stack's may differ from it."""
    run = reference.run
    yield from _epoch_readings(run, reference)
    yield from _readings(
        reference, EVALUATE, run.evaluated, run.evaluated, _twin_scatter(reference, attrgetter("evaluated"))
    )


def _step_readings(run: Run, reference: Reference, replicas: int) -> Iterator[Reading]:
    """Yields readings of the running loss at the first epoch's full batches.

    The running loss is a mean over replicas, so it equals that of one device only while the replicas get equal shares
    of a batch. Steps that agree within the smallest tolerance, as most do, are left out.
    """
    if reference.batch_size % replicas:
        return
    full_batches = min(reference.run.epochs[0].last_step - 1, reference.train_examples // reference.batch_size)
    gap = 0.0
    points = zip(run.curve.steps, run.curve.loss, run.curve.gap, reference.run.curve.loss, strict=False)
    for index, (step, loss, gap_after, expected) in enumerate(points):
        gap = max(gap, magnitude(gap_after))
        if step <= full_batches and not abs(loss - expected) <= t.FIGURE_FLOOR * abs(expected):
            twins = (twin.curve.loss[index] for twin in reference.twins if index < len(twin.curve.loss))
            scatter = max((magnitude(twin - expected) for twin in twins), default=0.0)
            yield replace(_reading(reference, "loss", f"at step {step}", loss, expected, scatter, gap), step=step)


def _epoch_and_evaluate_readings(run: Run, reference: Reference) -> Iterator[Reading]:
    yield from _epoch_readings(run, reference)
    yield from _readings(reference, EVALUATE, run.evaluated, run.on_one_device, scatter={})


def _peer_readings(run: Run, reference: Reference) -> Iterator[Reading]:
    """Yields the readings of the workers other than the first."""
    for peer in run.peers:
        epochs = tuple(replace(epoch, figures=figures) for epoch, figures in zip(run.epochs, peer.epochs, strict=False))
        for reading in _epoch_and_evaluate_readings(replace(run, epochs=epochs, evaluated=peer.evaluated), reference):
            yield replace(reading, worker=peer.worker)


def all_readings(trial: Trial, replicas: int) -> list[Reading]:
    """Every reading of the trial's run, from all workers, whose expected value is finite."""
    run, reference = trial.subject, trial.reference
    readings = [
        *_epoch_and_evaluate_readings(run, reference),
        *_step_readings(run, reference, replicas),
        *_peer_readings(run, reference),
    ]
    return [reading for reading in readings if math.isfinite(reading.expected)]


def judge_misreports(trial: Trial, replicas: int) -> Iterator[Finding]:
    """Yields one finding for all the reported figures that are missing or beyond their tolerance, if there are any."""
    if wrong := [reading for reading in all_readings(trial, replicas) if reading.is_wrong]:
        first = wrong[0]
        names = frozenset(reading.name for reading in wrong)
        source = "the same weights give" if first.where == EVALUATE else "the reference has"
        cause = f"the reported {first}, where {source} {first.expected:.4g} on one device"
        if others := sorted(names - {first.name}):
            cause += f" (also wrong: {', '.join(others)})"
        size = max(reading.gap for reading in wrong)
        step = next((reading.step for reading in wrong if reading.step), None)
        in_training = any(each.where != EVALUATE and not each.name.startswith("val_") for each in wrong)
        pattern = IN_TRAINING if in_training else ""
        yield Finding(Kind.WRONG_FIGURES, cause, size, figures=names, step=step, pattern=pattern)


def not_finite(run: Run) -> dict[str, float]:
    """The figures that the run reported as NaN or infinite, by name."""
    reports = [*(epoch.figures for epoch in run.epochs), run.evaluated]
    found = {name: value for figures in reports for name, value in figures.items() if not math.isfinite(value)}
    return ({"loss": math.nan} if run.first_nan_step else {}) | found


def judge_nans(trial: Trial) -> Iterator[Finding]:
    """Yields a finding if any reported figure is NaN or infinite.

    Under a strategy, figures that are not finite on one device either are left out. They are the `single` case's
    finding.
    """
    run = trial.subject
    also_in_reference = not_finite(trial.reference.run) if trial.run else {}
    if found := {name: value for name, value in not_finite(run).items() if name not in also_in_reference}:
        word = "NaN" if any(math.isnan(value) for value in found.values()) else "infinite"
        names = sorted(found, key=lambda name: (name != "loss", name))
        listed = f"{', '.join(names[:-1])} and {names[-1]} are" if names[1:] else f"{names[0]} is"
        cause = f"the reported {listed} {word}"
        if run.first_nan_step and "loss" in found:
            cause += f" (not finite from step {run.first_nan_step})"
        if trial.run and run.finite and math.isfinite(loss := run.on_one_device.get("loss", math.nan)):
            cause += f", though the trained weights give a loss of {loss:.4g} on one device"
        step, pattern = run.first_nan_step, IN_TRAINING if run.first_nan_step else ""
        yield Finding(Kind.NOT_A_NUMBER, cause, figures=frozenset(found), step=step, pattern=pattern)
