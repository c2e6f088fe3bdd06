"""Times a model's steps, with no probe on it."""

import contextlib
import resource
import statistics
import sys
import time
from typing import Any

import keras

from distbench.records.schema import Timing
from distbench.train import compat
from distbench.train.bench import Bench

WARM_UP_STEPS = 5
BLOCK_STEPS = 20
BLOCKS = 8

# Slow steps end the timing early, once there are a few of them.
BUDGET_SECONDS = 3.0
FEWEST_STEPS = 5

# Workers must all stop after the same step, so they cannot go by their clocks.
WORKER_STEPS = 2 * BLOCK_STEPS


class _Enough(Exception):
    """Leaves fit() at once; `stop_training` would still validate."""


class _Start(keras.callbacks.Callback):
    at = 0.0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.at = time.perf_counter()


class _Stop(keras.callbacks.Callback):
    """Keras turns a step's logs into numbers before its callbacks see them, which waits for the device."""

    def __init__(self, start: _Start, workers: int) -> None:
        super().__init__()
        self.seconds: list[float] = []
        self.first_step_ended = 0.0
        self._start = start
        self._on_the_clock = workers == 1
        self._steps = BLOCKS * BLOCK_STEPS if workers == 1 else WORKER_STEPS

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now = time.perf_counter()
        self.first_step_ended = self.first_step_ended or now
        self.seconds.append(now - self._start.at)
        timed = len(self.seconds) - WARM_UP_STEPS
        spent = self._on_the_clock and now - self.first_step_ended > BUDGET_SECONDS
        if timed >= self._steps or (spent and timed >= FEWEST_STEPS):
            raise _Enough


def time_steps(bench: Bench) -> Timing:
    """Steps are timed with the workload's callbacks. A short training is repeated."""
    model = bench.build()
    start = _Start()
    stop = _Stop(start, bench.variants.workers)
    at_once = 1 if bench.loops else compat.steps_per_execution(model)
    data, size = bench.data(), bench.workload.batch_size
    if len(data.train) >= size:  # starting an epoch can cost as much as a hundred small steps
        data = data.lengthened((WARM_UP_STEPS + BLOCKS * BLOCK_STEPS) * size)
    began = time.perf_counter()
    with contextlib.suppress(_Enough):
        while True:
            taken = len(stop.seconds)
            bench.fit(model, first=[start], last=[stop], phase="timing", data=data, steps_only=True)
            if len(stop.seconds) == taken:
                break
    steady = [seconds / at_once for seconds in stop.seconds[WARM_UP_STEPS:] or stop.seconds[-1:]]
    blocks = [statistics.median(steady[at : at + BLOCK_STEPS]) for at in range(0, len(steady), BLOCK_STEPS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    compile_seconds = stop.first_step_ended - began - statistics.median(steady) * at_once
    return Timing(tuple(blocks), max(compile_seconds, 0.0), peak)
