"""Follows a whole training step by step, and sums it up against the reference's."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.core.errors import WorkloadError
from distbench.core.schema import AGREEMENT, Curve, Departure, Epoch, Figures, Mark, Run, Spread
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import SEED, Sketch
from distbench.runtime.training.state import (
    TRAINABLE,
    ModelVariable,
    State,
    distance,
    length,
    model_variables,
    read_state,
    replica_spread,
    share,
    trainable,
)
from distbench.runtime.training.trainer import Trainer

# A record's curve keeps this many first steps, and about this many more.
CURVE_START = 16
CURVE_POINTS = 80

# A step departs when its update's gap is this many times any earlier one. The largest few are kept.
DEPARTURE_JUMP = 10
DEPARTURES = 3

# Chaos seldom parts two trainings within this many steps.
FIRST_STEPS = 8


@dataclass
class Trace:
    initial: State
    final: State = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    moved: list[Any] = field(default_factory=list)
    """After each step, the projection of how far the weights have moved."""
    last_steps: list[int] = field(default_factory=list)
    figures: list[Figures] = field(default_factory=list)
    learning_rates: list[float | None] = field(default_factory=list)
    moved_after: list[Any] = field(default_factory=list)
    """After each epoch's callbacks."""
    first_nan_step: int | None = None
    spreads: list[Spread] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
    first_figures: list[Figures] = field(default_factory=list)
    last_figures: Figures = field(default_factory=dict)
    step_seconds: float = 0.0


class Tracer(keras.callbacks.Callback):
    """Fills a Trace. It goes after the workload's callbacks; call `finish` once fit() has returned."""

    def __init__(self, initial: State, banded: Collection[str], *, sketched: bool) -> None:
        super().__init__()
        self.trace = Trace(initial)
        self._weights: list[ModelVariable] = []
        self._project = Projector(trainable(initial))
        self._banded = banded
        self._sketchers = {key: Projector({key: value}) for key, value in initial.items()} if sketched else {}

    def _moved(self) -> Any:
        return self._project({variable.key: variable.read() for variable in self._weights}, self.trace.initial)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._weights = [
            variable for variable in model_variables(self.model, optimizer=False) if variable.key[0] == TRAINABLE
        ]
        self.trace.learning_rates.append(keras_compat.learning_rate(self.model))
        if self.trace.last_steps:
            self.trace.moved_after.append(self._moved())

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        trace = self.trace
        figures = keras_compat.figures(logs)
        trace.last_figures = {name: value for name, value in figures.items() if name in self._banded}
        loss = figures.get("loss", 0.0)
        trace.losses.append(loss)
        trace.moved.append(self._moved())
        step = len(trace.losses)
        if step <= FIRST_STEPS:
            trace.first_figures.append(figures)
        if trace.first_nan_step is None and not math.isfinite(loss):
            trace.first_nan_step = step
        if not trace.spreads and step.bit_count() == 1:
            self._compare_replicas()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.trace.last_steps.append(len(self.trace.losses))
        self.trace.figures.append(keras_compat.figures(logs))

    def _compare_replicas(self) -> None:
        trace, step = self.trace, len(self.trace.losses)
        if spread := replica_spread(self.model, trace.initial, step):
            trace.spreads.append(spread)
        if self._sketchers:
            variables = tuple(
                (
                    variable.name,
                    tuple(self._sketchers[variable.key]({variable.key: variable.read()}, trace.initial).tolist()),
                )
                for variable in model_variables(self.model, optimizer=False)
                if variable.key in self._sketchers
            )
            trace.sketches.append(Sketch(step, length([values for _, values in variables]), variables))

    def finish(self) -> Trace:
        if not self.trace.losses:
            raise WorkloadError("fit() returned without taking a step")
        self.trace.final = read_state(self.model, optimizer=False)
        self.trace.moved_after.append(self._moved())
        self._compare_replicas()
        return self.trace


class _Stopwatch(keras.callbacks.Callback):
    """Goes ahead of the other callbacks at a step's end, and is started after them at its beginning."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []
        self._began = 0.0

    def start(self) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self._began)


def follow(
    trainer: Trainer, model: Any, *, seed: int = SEED, around: tuple[Any, ...] = (), like: Trace | None = None
) -> Trace:
    """`around` are a callback to go first, and any to go last. It stops early if it does not start `like` another."""
    tracer = Tracer(read_state(model, optimizer=False), trainer.workload.bands, sketched=trainer.variants.workers > 1)
    watch = _Stopwatch()

    class Last(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            watch.start()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            if like and len(watch.seconds) == FIRST_STEPS and not starts_alike(tracer.trace, like):
                self.model.stop_training = True

    trainer.fit(model, first=[watch, *around[:1]], last=[*around[1:], tracer, Last()], data=trainer.data(seed))
    trace = tracer.finish()
    trace.step_seconds = float(np.quantile(watch.seconds, 0.25)) / trainer.steps_at_once(model)
    return trace


def trace_path(job: Job[Any]) -> Path:
    return job.scratch / ("as-written" if job.as_written else "exact")


def starts_alike(trace: Trace, reference: Trace) -> bool:
    """In the weights and in what was reported, over the first steps."""
    ours, theirs = trace.first_figures, reference.first_figures
    if [each.keys() for each in ours] != [each.keys() for each in theirs]:
        return False
    figures = ((one[name], other[name]) for one, other in zip(ours, theirs, strict=True) for name in one)
    gaps = _gaps(trace.moved[:FIRST_STEPS], reference.moved)
    return all(gap <= AGREEMENT for gap in gaps) and all(math.isclose(*pair, rel_tol=AGREEMENT) for pair in figures)


def _gaps(ours: list[Any], theirs: list[Any]) -> list[float]:
    """Past the end of the reference, the gap is to where it ended."""
    paired = [(one, theirs[min(index, len(theirs) - 1)]) for index, one in enumerate(ours)]
    return [share(length(one - other), length(other)) for one, other in paired]


def _departures(trace: Trace, reference: Trace, gaps: list[float]) -> tuple[Departure, ...]:
    common = min(len(trace.moved), len(reference.moved))
    ours, theirs = (np.diff(each.moved[:common], axis=0, prepend=0) for each in (trace, reference))
    typical = float(np.median(np.linalg.norm(theirs, axis=1)))
    found, largest = [], 0.0
    for index in range(common):
        gap = share(length(ours[index] - theirs[index]), max(length(theirs[index]), typical))
        if gap > DEPARTURE_JUMP * largest:
            found.append(Departure(index + 1, gap, gaps[index - 1] if index else 0.0))
        largest = max(largest, gap)
    return tuple(found[-DEPARTURES:])


def summarise(trace: Trace, reference: Trace, evaluated: Figures, on_one_device: Figures) -> Run:
    gaps = _gaps(trace.moved, reference.moved)
    stride = math.ceil(len(reference.losses) / CURVE_POINTS)
    steps = [step for step in range(1, len(gaps) + 1) if step <= CURVE_START or step % stride == 0]
    epochs = zip(
        [0, *trace.last_steps],
        trace.last_steps,
        trace.figures,
        trace.learning_rates,
        _gaps(trace.moved_after, reference.moved_after),
        strict=False,
    )
    moved = {key: value - trace.initial[key] for key, value in trace.final.items()}
    expected = {key: value - reference.initial[key] for key, value in reference.final.items()}
    differences = (value - reference.final[key] for key, value in trainable(trace.final).items())
    return Run(
        curve=Curve(
            tuple(steps),
            tuple(trace.losses[step - 1] for step in steps),
            tuple(gaps[step - 1] for step in steps),
        ),
        epochs=tuple(
            Epoch(last, figures, rate, float(np.max(gaps[max(start - 1, 0) : last], initial=0)), after)
            for start, last, figures, rate, after in epochs
        ),
        first_nan_step=trace.first_nan_step,
        evaluated=evaluated,
        on_one_device=on_one_device,
        finite=all(bool(np.isfinite(value).all()) for value in trace.final.values()),
        gap=share(distance(moved, expected), distance(reference.final, reference.initial)),
        departures=_departures(trace, reference, gaps),
        spreads=tuple(trace.spreads),
        last_figures=trace.last_figures,
        largest_difference=float(np.max([np.max(np.abs(each), initial=0) for each in differences], initial=0)),
    )


def marks(reference: Trace, twins: list[Trace]) -> tuple[Mark, ...]:
    """The reference's fingerprint: after steps 1, 2, 3, 4, 8, 16 and so on, and at the end."""
    stopped_early = [math.inf] * len(reference.moved)
    noise = np.max([(_gaps(twin.moved, reference.moved) + stopped_early)[: len(stopped_early)] for twin in twins], 0)
    steps = [step for step in range(1, len(reference.moved) + 1) if step == 3 or step.bit_count() == 1]
    end = reference.moved_after[-1]
    end_noise = np.max([_gaps(twin.moved_after[-1:], [end]) for twin in twins])
    return (
        *(Mark(step, tuple(reference.moved[step - 1].tolist()), float(noise[step - 1])) for step in steps),
        Mark(None, tuple(end.tolist()), float(end_noise)),
    )
