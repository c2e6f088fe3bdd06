"""What a workload's after_fit() gives under a strategy, against what it gives on one device from the same state."""

import math
from typing import Any

import numpy as np

from distbench.errors import WorkloadError
from distbench.records.schema import Output
from distbench.train.bench import Bench, load, save
from distbench.train.projections import Projector
from distbench.train.restarts import around_steps
from distbench.train.state import State, length, nudged, share, write_state

Arrays = dict[str, Any]


def expect_outputs(bench: Bench, trained: State) -> tuple[Output, ...]:
    """On one device. The arrays are kept for `check_outputs`."""
    expected = _after_fit(bench, trained)
    twins = [_after_fit(bench, nudged(trained, nudge)) for nudge in bench.nudges]
    noise = {name: max(_gap(twin.get(name), array) for twin in twins) for name, array in expected.items()}
    save(bench.job.scratch / "outputs", (expected, noise))
    return _compare(expected, expected, noise)


def check_outputs(bench: Bench, trained: State) -> tuple[Output, ...]:
    return _compare(_after_fit(bench, trained), *load(bench.job.scratch / "outputs"))


def _after_fit(bench: Bench, trained: State) -> Arrays:
    model = bench.build()
    first, last = around_steps({1}, lambda *_: None, lambda *_: None)
    bench.fit(model, first=[first], last=[last], steps_only=True)  # one step builds the optimizer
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
