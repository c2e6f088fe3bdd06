"""Times a model's steps, with no probe on it."""

import resource
import statistics
import sys
import time
from typing import Any

import keras

from distbench.errors import WorkloadError
from distbench.records.schema import Timing
from distbench.train.bench import Bench

WARM_UP_STEPS = 5
BLOCK_STEPS = 20
BLOCKS = 8

# Slow steps end the timing early, once there are a few of them.
BUDGET_SECONDS = 3.0
FEWEST_STEPS = 5


class _Clock(keras.callbacks.Callback):
    """Keras turns a step's logs into numbers before its callbacks see them, which waits for the device."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []
        self.first_step_ended = 0.0
        self._began = 0.0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now = time.perf_counter()
        self.first_step_ended = self.first_step_ended or now
        self.seconds.append(now - self._began)
        timed = len(self.seconds) - WARM_UP_STEPS
        spent = now - self.first_step_ended > BUDGET_SECONDS
        if timed >= BLOCKS * BLOCK_STEPS or (spent and timed >= FEWEST_STEPS):
            self.model.stop_training = True


def time_steps(bench: Bench) -> Timing:
    model = bench.build()
    clock = _Clock()
    began = time.perf_counter()
    bench.fit_bare(model, clock, epochs=WARM_UP_STEPS + BLOCKS * BLOCK_STEPS)
    steady = [seconds / model.steps_per_execution for seconds in clock.seconds[WARM_UP_STEPS:]]
    if not steady:
        raise WorkloadError(f"fit() stopped after {len(clock.seconds)} steps, too few to time")
    blocks = [statistics.median(steady[at : at + BLOCK_STEPS]) for at in range(0, len(steady), BLOCK_STEPS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    compile_seconds = clock.first_step_ended - began - statistics.median(clock.seconds[1:])
    return Timing(tuple(blocks), max(compile_seconds, 0.0), peak)
