"""Times a model's steps in blocks, with no probe on it. Between two blocks it waits, so that another may run."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import keras
import tensorflow as tf

from distbench.errors import WorkloadError
from distbench.records.schema import Timing
from distbench.train.arrays import leaves
from distbench.train.bench import Bench
from distbench.train.data import Data
from distbench.train.examples import Examples
from distbench.train.protocol import Job

WARM_UP_STEPS = 4

# Starting an epoch can cost as much as a hundred small steps. So short data goes round until it has this many
# steps, or this size.
EPOCH_STEPS = 600
EPOCH_BYTES = 32 * 2**20


class _Clock(keras.callbacks.Callback):
    """A step lasts from the end of the one before. An epoch's first lasts from its own beginning."""

    def __init__(self, answer: Callable[[object], Job], bench: Bench, at_once: int, *, on_cpu: bool) -> None:
        super().__init__()
        self.steps = 0
        self._answer, self._bench, self._at_once, self._on_cpu = answer, bench, at_once, on_cpu
        self._began = self._last = time.perf_counter()
        self._first_step: float | None = None
        self._compile_seconds: float | None = None
        self._wanted = WARM_UP_STEPS
        self._seconds: list[float] = []

    def restart(self) -> None:
        self._last = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self._on_cpu:
            tf.test.experimental.sync_devices()
        now = time.perf_counter()
        self.steps += 1
        if self._first_step is None:
            self._first_step = now - self._began
        else:
            self._seconds.append(now - self._last)
        if len(self._seconds) >= self._wanted:
            self._report(self._first_step)
        self.restart()

    def _report(self, first_step: float) -> None:
        if self._compile_seconds is None:
            self._compile_seconds = max(first_step - statistics.median(self._seconds), 0.0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        seconds = tuple(each / self._at_once for each in self._seconds)
        self._wanted = self._answer(Timing(seconds, self._compile_seconds, peak)).block
        self._seconds = []
        self._bench.heartbeat.enter("timing", self._bench.workload.stall_timeout + first_step)


class _EpochStart(keras.callbacks.Callback):
    """Goes first, and takes validation and the making of an iterator off the clock."""

    def __init__(self, clock: _Clock) -> None:
        super().__init__()
        self._clock = clock

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 0:
            self._clock.restart()


def time_steps(bench: Bench, answer: Callable[[object], Job], *, on_cpu: bool) -> NoReturn:
    """Answers with the steps that warm up, then with those of each "block" job. The workload's callbacks run too."""
    model, data = bench.build(), _lengthened(bench.data(), bench.workload.batch_size)
    clock = _Clock(answer, bench, bench.steps_at_once(model), on_cpu=on_cpu)
    while True:
        taken = clock.steps
        bench.fit(model, first=[_EpochStart(clock)], last=[clock], phase="timing", data=data, steps_only=True)
        if clock.steps == taken:
            raise WorkloadError("fit() returned without taking a step")


def _lengthened(data: Data, batch_size: int) -> Data:
    train = data.train
    if not isinstance(train, Examples) or len(train) < batch_size:
        return data
    batch_bytes = sum(array.nbytes for array in leaves(train.arrays)) * batch_size / len(train)
    return data.lengthened(min(EPOCH_STEPS, int(EPOCH_BYTES / max(batch_bytes, 1))) * batch_size)
