"""What a workload's after_fit() gives under a strategy, against what it gives on one device from the same state."""

import contextlib
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from distbench.errors import WorkloadError
from distbench.records.schema import AGREEMENT, Output
from distbench.train.bench import Bench, load, save
from distbench.train.projections import Projector
from distbench.train.restarts import around_steps
from distbench.train.state import State, length, nudged, share, write_state

Arrays = dict[str, Any]


def expect_outputs(bench: Bench, trained: State) -> tuple[Output, ...]:
    """On one device. The arrays are kept for `check_outputs`."""
    model = _started(bench)
    expected = _after_fit(bench, model, trained)

    def noise_of(models: Iterable[Any]) -> dict[str, float]:
        twins = [
            _after_fit(bench, each, nudged(trained, nudge)) for nudge, each in zip(bench.nudges, models, strict=False)
        ]
        return {name: max(_gap(twin.get(name), array) for twin in twins) for name, array in expected.items()}

    # The same model spares tracing, unless after_fit() has done something to it.
    noise = None
    with contextlib.suppress(Exception):
        noise = noise_of(itertools.repeat(model))
    if noise is None or not all(gap <= AGREEMENT for gap in noise.values()):
        noise = noise_of(_started(bench) for _ in bench.nudges)
    save(bench.job.scratch / "outputs", (expected, noise))
    return _compare(expected, expected, noise)


def check_outputs(bench: Bench, trained: State) -> tuple[Output, ...]:
    return _compare(_after_fit(bench, _started(bench), trained), *load(bench.job.scratch / "outputs"))


def _started(bench: Bench) -> Any:
    """One step builds the optimizer."""
    model = bench.build()
    bench.fit_around(model, around_steps({1}, lambda *_: None, lambda *_: None), phase="fit")
    return model


def _after_fit(bench: Bench, model: Any, trained: State) -> Arrays:
    write_state(model, trained)
    given = bench.after_fit(model)
    if not isinstance(given, dict):
        raise WorkloadError(f"after_fit() must return a dict of arrays, not {type(given).__name__}")
    arrays = {}
    for name, value in given.items():
        try:
            arrays[str(name)] = np.asarray(value).astype("float64")
        except (TypeError, ValueError):
            raise WorkloadError(f"after_fit() gave {name!r} as something other than one array of numbers") from None
    return arrays


def _gap(array: Any, expected: Any) -> float:
    if array is None or array.shape != expected.shape:
        return math.inf
    same = (array == expected) | (np.isnan(array) & np.isnan(expected))
    return share(length(np.where(same, 0, array - expected)), length(expected[np.isfinite(expected)]))


def _compare(found: Arrays, expected: Arrays, noise: dict[str, float]) -> tuple[Output, ...]:
    return tuple(
        Output(
            name,
            array.shape,
            tuple(Projector({name: array})({name: array}).tolist()),
            noise[name],
            found[name].shape if name in found else None,
            _gap(found.get(name), array),
        )
        for name, array in expected.items()
    )
