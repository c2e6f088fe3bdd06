"""Records a whole training step by step, and summarises how it compares with the reference's."""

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
from distbench.core.schema import AGREEMENT, Curve, Departure, Epoch, Figures, Mark, ReplicaSpread, Run
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.fidelity.spreads import are_conclusive, worth_keeping
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import SEED, Sketch
from distbench.runtime.training.state import (
    TRAINABLE,
    ModelVariable,
    State,
    distance,
    l2_norm,
    model_variables,
    read_state,
    replica_spread,
    safe_ratio,
    trainable,
)
from distbench.runtime.training.trainer import Trainer

# A record's curve keeps each of the first CURVE_START steps, and about CURVE_POINTS later ones.
CURVE_START = 16
CURVE_POINTS = 80

# A step is a `Departure` if its update's gap is more than DEPARTURE_JUMP times that of every earlier step. A record
# keeps the last DEPARTURES of them, which are also the largest.
DEPARTURE_JUMP = 10
DEPARTURES = 3

# How many steps `starts_alike` compares. Rounding errors seldom grow enough to separate two trainings so early.
FIRST_STEPS = 8


@dataclass
class Trace:
    """All that was recorded during one training. `summarise` reduces it to the `Run` that is stored."""

    initial: State
    final: State = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    moved: list[Any] = field(default_factory=list)
    """After each step, the projection of how far the weights have moved."""
    last_steps: list[int] = field(default_factory=list)
    """The last step of each epoch."""
    figures: list[Figures] = field(default_factory=list)
    """The figures that each epoch reported."""
    learning_rates: list[float | None] = field(default_factory=list)
    moved_after: list[Any] = field(default_factory=list)
    """Like `moved`, but after each epoch's callbacks have run."""
    first_nan_step: int | None = None
    spreads: list[ReplicaSpread] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
    first_figures: list[Figures] = field(default_factory=list)
    """The figures of each of the first FIRST_STEPS steps."""
    last_figures: Figures = field(default_factory=dict)
    """The figures of the last step, but only those for which the workload has `bands`."""
    step_seconds: float = 0.0


class Tracer(keras.callbacks.Callback):
    """The callback that fills a Trace. Put it after the workload's callbacks, and call `finish` after fit()."""

    def __init__(self, trace: Trace, band_names: Collection[str], *, with_sketches: bool) -> None:
        super().__init__()
        self.trace, initial = trace, trace.initial
        self._weights: list[ModelVariable] = []
        self._project = Projector(trainable(initial))
        self._band_names = band_names
        self._sketchers = {key: Projector({key: value}) for key, value in initial.items()} if with_sketches else {}

    def _moved(self) -> Any:
        """The projection of how far the trainable weights have moved since the start."""
        _ = self.model  # on JAX, only asking for the model brings its variables up to date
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
        trace.last_figures = {name: value for name, value in figures.items() if name in self._band_names}
        loss = figures.get("loss", 0.0)
        trace.losses.append(loss)
        trace.moved.append(self._moved())
        step = len(trace.losses)
        if step <= FIRST_STEPS:
            trace.first_figures.append(figures)
        if trace.first_nan_step is None and not math.isfinite(loss):
            trace.first_nan_step = step
        if step.bit_count() == 1 and not are_conclusive(trace.spreads):  # at steps 1, 2, 4, 8 and so on
            self._compare_replicas()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.trace.last_steps.append(len(self.trace.losses))
        self.trace.figures.append(keras_compat.figures(logs))

    def _compare_replicas(self) -> None:
        """Records any difference between this process's replicas, and a Sketch for comparing with other workers."""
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
            trace.sketches.append(Sketch(step, l2_norm([values for _, values in variables]), variables))

    def finish(self) -> Trace:
        if not self.trace.losses:
            raise WorkloadError("fit() returned without taking a step")
        self.trace.final = read_state(self.model, optimizer=False)
        self.trace.moved_after.append(self._moved())
        self._compare_replicas()
        return self.trace


class _Stopwatch(keras.callbacks.Callback):
    """Times each step without the other callbacks.

    Put it first, so that it stops before they run at a step's end. Call `start` after they have run at its beginning.
    """

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []
        self._began = 0.0

    def start(self) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self._began)


def train_with_trace(
    trainer: Trainer,
    model: Any,
    *,
    seed: int = SEED,
    around: tuple[Any, ...] = (),
    must_match: Trace | None = None,
    so_far: Trace | None = None,
) -> Trace:
    """Trains the model, and returns the trace of that training.

    Of the callbacks in `around`, the first goes before the workload's own and the rest go after them. If `must_match`
    is given, training stops early unless its first steps match that trace. `so_far` is an earlier process's trace, to
    go on with.
    """
    start = so_far or Trace(read_state(model, optimizer=False))
    del start.moved_after[-1:]  # the next epoch records that point again
    tracer = Tracer(start, trainer.workload.bands, with_sketches=trainer.strategy.workers > 1)
    stopwatch = _Stopwatch()

    class Last(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            stopwatch.start()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            if must_match and len(stopwatch.seconds) == FIRST_STEPS and not starts_alike(tracer.trace, must_match):
                self.model.stop_training = True

    trainer.fit(model, first=[stopwatch, *around[:1]], last=[*around[1:], tracer, Last()], data=trainer.data(seed))
    trace = tracer.finish()
    trace.step_seconds = float(np.quantile(stopwatch.seconds, 0.25)) / trainer.steps_per_execution(model)
    return trace


def trace_path(job: Job[Any]) -> Path:
    """The file in which the reference's trace is kept for later jobs."""
    return job.scratch / ("as-written" if job.as_written else "exact")


def starts_alike(trace: Trace, reference: Trace) -> bool:
    """Whether the first steps agree with the reference's, both in the weights and in the reported figures."""
    own_figures, reference_figures = trace.first_figures, reference.first_figures
    if [each.keys() for each in own_figures] != [each.keys() for each in reference_figures]:
        return False
    figures = (
        (one[name], other[name]) for one, other in zip(own_figures, reference_figures, strict=True) for name in one
    )
    gaps = _gaps(trace.moved[:FIRST_STEPS], reference.moved)
    return all(gap <= AGREEMENT for gap in gaps) and all(math.isclose(*pair, rel_tol=AGREEMENT) for pair in figures)


def _gaps(moved: list[Any], reference_moved: list[Any]) -> list[float]:
    """The gap between each projection and the reference's. Past the reference's end, its last one is used."""
    paired = [(one, reference_moved[min(index, len(reference_moved) - 1)]) for index, one in enumerate(moved)]
    return [safe_ratio(l2_norm(one - other), l2_norm(other)) for one, other in paired]


def _departures(trace: Trace, reference: Trace, gaps: list[float]) -> tuple[Departure, ...]:
    """Finds the steps at which the update's gap jumped. `gaps` has the gap of the weights after each step."""
    common = min(len(trace.moved), len(reference.moved))
    updates, reference_updates = (np.diff(each.moved[:common], axis=0, prepend=0) for each in (trace, reference))
    typical = float(np.median(np.linalg.norm(reference_updates, axis=1)))
    found, largest = [], 0.0
    for index in range(common):
        gap = safe_ratio(
            l2_norm(updates[index] - reference_updates[index]), max(l2_norm(reference_updates[index]), typical)
        )
        if gap > DEPARTURE_JUMP * largest:
            found.append(Departure(index + 1, gap, gaps[index - 1] if index else 0.0))
        largest = max(largest, gap)
    return tuple(found[-DEPARTURES:])


def summarise(trace: Trace, reference: Trace, evaluated: Figures, on_one_device: Figures) -> Run:
    """Reduces a trace to the `Run` that a record stores, with its gaps from the reference."""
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
        gap=safe_ratio(distance(moved, expected), distance(reference.final, reference.initial)),
        departures=_departures(trace, reference, gaps),
        spreads=worth_keeping(trace.spreads),
        last_figures=trace.last_figures,
        largest_difference=float(np.max([np.max(np.abs(each), initial=0) for each in differences], initial=0)),
    )


def marks(reference: Trace, twins: list[Trace]) -> tuple[Mark, ...]:
    """Returns the reference's fingerprint: a Mark after steps 1, 2, 3, 4, 8, 16 and so on, and one at the end."""
    stopped_early = [math.inf] * len(reference.moved)
    noise = np.max([(_gaps(twin.moved, reference.moved) + stopped_early)[: len(stopped_early)] for twin in twins], 0)
    steps = [step for step in range(1, len(reference.moved) + 1) if step == 3 or step.bit_count() == 1]
    end = reference.moved_after[-1]
    end_noise = np.max([_gaps(twin.moved_after[-1:], [end]) for twin in twins])
    return (
        *(Mark(step, tuple(reference.moved[step - 1].tolist()), float(noise[step - 1])) for step in steps),
        Mark(None, tuple(end.tolist()), float(end_noise)),
    )
