"""What a workload's after_fit() gives under a strategy, against what it gives on one device from the same state."""

import contextlib
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from distbench.core.errors import WorkloadError
from distbench.core.failures import Phase
from distbench.core.schema import AGREEMENT, Output
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.fidelity.restarts import around_steps
from distbench.runtime.fidelity.twins import nudges
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import State, length, nudged, share, write_state
from distbench.runtime.training.trainer import Trainer

Arrays = dict[str, Any]


def expect_outputs(trainer: Trainer) -> tuple[Output, ...]:
    """Runs after_fit() on one device, and keeps its arrays for `check_outputs`."""
    trained = load(trainer.job.scratch / "trained")
    model = _started(trainer)
    expected = _after_fit(trainer, model, trained)

    def noise_of(models: Iterable[Any]) -> dict[str, float]:
        twins = [
            _after_fit(trainer, each, nudged(trained, nudge))
            for nudge, each in zip(nudges(trainer.rounding), models, strict=False)
        ]
        return {name: max(_gap(twin.get(name), array) for twin in twins) for name, array in expected.items()}

    # The same model spares tracing, unless after_fit() has done something to it.
    noise = None
    with contextlib.suppress(Exception):
        noise = noise_of(itertools.repeat(model))
    if noise is None or not all(gap <= AGREEMENT for gap in noise.values()):
        noise = noise_of(_started(trainer) for _ in nudges(trainer.rounding))
    save(trainer.job.scratch / "outputs", (expected, noise))
    return _compare(expected, expected, noise)


def check_outputs(trainer: Trainer) -> tuple[Output, ...]:
    trained = load(trainer.job.scratch / "trained")
    return _compare(_after_fit(trainer, _started(trainer), trained), *load(trainer.job.scratch / "outputs"))


def _started(trainer: Trainer) -> Any:
    """One step builds the optimizer."""
    model = trainer.build()
    trainer.fit_around(model, around_steps({1}, lambda *_: None, lambda *_: None), phase=Phase.FIT)
    return model


def _after_fit(trainer: Trainer, model: Any, trained: State) -> Arrays:
    write_state(model, trained)
    given = trainer.after_fit(model)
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
