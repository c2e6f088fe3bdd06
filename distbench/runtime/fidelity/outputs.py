"""Compares the arrays from a workload's after_fit() under a strategy with those on one device, from the same state."""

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
from distbench.runtime.training.state import State, l2_norm, nudged, safe_ratio, write_state
from distbench.runtime.training.trainer import Trainer

Arrays = dict[str, Any]


def expect_outputs(trainer: Trainer) -> tuple[Output, ...]:
    """Runs after_fit() on one device, and saves its arrays and their noise for `check_outputs`."""
    trained = load(trainer.job.scratch / "trained")
    model = _model_after_one_step(trainer)
    expected = _after_fit(trainer, model, trained)

    def noise_of(models: Iterable[Any]) -> dict[str, float]:
        twins = [
            _after_fit(trainer, each, nudged(trained, nudge))
            for nudge, each in zip(nudges(trainer.rounding), models, strict=False)
        ]
        return {name: max(_gap(twin.get(name), array) for twin in twins) for name, array in expected.items()}

    # Reusing the model saves tracing, but after_fit() may have changed it. So new models are used if reusing it fails
    # or shows noise.
    noise = None
    with contextlib.suppress(Exception):
        noise = noise_of(itertools.repeat(model))
    if noise is None or not all(gap <= AGREEMENT for gap in noise.values()):
        noise = noise_of(_model_after_one_step(trainer) for _ in nudges(trainer.rounding))
    save(trainer.job.scratch / "outputs", (expected, noise))
    return _compare(expected, expected, noise)


def check_outputs(trainer: Trainer) -> tuple[Output, ...]:
    """Runs after_fit() under the strategy, and compares its arrays with those that `expect_outputs` saved."""
    trained = load(trainer.job.scratch / "trained")
    return _compare(
        _after_fit(trainer, _model_after_one_step(trainer), trained), *load(trainer.job.scratch / "outputs")
    )


def _model_after_one_step(trainer: Trainer) -> Any:
    """A new model that has taken one step, so that its optimizer's variables exist and can be overwritten."""
    model = trainer.build()
    trainer.fit_around(model, around_steps({1}, lambda *_: None, lambda *_: None), phase=Phase.FIT)
    return model


def _after_fit(trainer: Trainer, model: Any, trained: State) -> Arrays:
    """Gives the model the trained state, runs after_fit(), and returns its arrays as float64."""
    write_state(model, trained)
    returned = trainer.after_fit(model)
    if not isinstance(returned, dict):
        raise WorkloadError(f"after_fit() must return a dict of arrays, not {type(returned).__name__}")
    arrays = {}
    for name, value in returned.items():
        try:
            arrays[str(name)] = np.asarray(value).astype("float64")
        except (TypeError, ValueError):
            raise WorkloadError(f"after_fit() gave {name!r} as something other than one array of numbers") from None
    return arrays


def _gap(array: Any, expected: Any) -> float:
    """The distance between the arrays, as a share of the expected one's length. NaN on both sides counts as equal."""
    if array is None or array.shape != expected.shape:
        return math.inf
    same = (array == expected) | (np.isnan(array) & np.isnan(expected))
    return safe_ratio(l2_norm(np.where(same, 0, array - expected)), l2_norm(expected[np.isfinite(expected)]))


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
