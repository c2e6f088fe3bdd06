"""Times a model's steps in blocks, with no probe on it. Between two blocks it waits, so that another may run."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import keras

from distbench.backends.arrays import leaves
from distbench.core.errors import WorkloadError
from distbench.core.failures import Phase
from distbench.core.schema import Timing
from distbench.runtime.training.data import Data
from distbench.runtime.training.examples import Examples
from distbench.runtime.training.trainer import Trainer

WARM_UP_STEPS = 4

# Starting an epoch can cost as much as a hundred small steps. So short data goes round until it has this many
# steps, or this size.
EPOCH_STEPS = 600
EPOCH_BYTES = 32 * 2**20


class _Clock(keras.callbacks.Callback):
    """A step lasts from the end of the one before. An epoch's first lasts from its own beginning."""

    def __init__(self, answer: Callable[[Timing], int], trainer: Trainer, at_once: int, *, on_cpu: bool) -> None:
        super().__init__()
        self.steps = 0
        self._answer, self._trainer, self._at_once, self._on_cpu = answer, trainer, at_once, on_cpu
        self._began = self._last = time.perf_counter()
        self._first_step: float | None = None
        self._compile_seconds: float | None = None
        self._wanted = WARM_UP_STEPS
        self._seconds: list[float] = []

    def restart(self) -> None:
        self._last = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self._on_cpu:
            self._trainer.distribution.synchronise()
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
        self._wanted = self._answer(Timing(seconds, self._compile_seconds, peak))
        self._seconds = []
        self._trainer.heartbeat.enter(Phase.TIMING, self._trainer.workload.stall_timeout + first_step)


class _EpochStart(keras.callbacks.Callback):
    """Goes first, and takes validation and the making of an iterator off the clock."""

    def __init__(self, clock: _Clock) -> None:
        super().__init__()
        self._clock = clock

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 0:
            self._clock.restart()


def time_steps(trainer: Trainer, answer: Callable[[Timing], int], *, on_cpu: bool) -> NoReturn:
    """Trains without end, with the workload's own callbacks.

    `answer` is given the times of the steps that warm up, and returns how many steps to time next, again and again.
    """
    model, data = trainer.build(), _lengthened(trainer.data(), trainer.workload.batch_size)
    clock = _Clock(answer, trainer, trainer.steps_at_once(model), on_cpu=on_cpu)
    while True:
        taken = clock.steps
        trainer.fit(model, first=[_EpochStart(clock)], last=[clock], phase=Phase.TIMING, data=data, steps_only=True)
        if clock.steps == taken:
            raise WorkloadError("fit() returned without taking a step")


def _lengthened(data: Data, batch_size: int) -> Data:
    train = data.train
    if not isinstance(train, Examples) or len(train) < batch_size:
        return data
    batch_bytes = sum(array.nbytes for array in leaves(train.arrays)) * batch_size / len(train)
    return data.lengthened(min(EPOCH_STEPS, int(EPOCH_BYTES / max(batch_bytes, 1))) * batch_size)
