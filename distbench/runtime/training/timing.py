"""Times a model's steps in blocks, without reading its weights.

Between two blocks the training waits, so that the training it is compared with can take its turn.
"""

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
from distbench.core.observations import Activity
from distbench.core.schema import Timing
from distbench.runtime.tasks import TimeSteps
from distbench.runtime.training.activities import Activities
from distbench.runtime.training.data import Data
from distbench.runtime.training.examples import Examples
from distbench.runtime.training.trainer import Trainer

WARM_UP_STEPS = 4

# Starting an epoch can cost as much as a hundred small steps. So short data is repeated until an epoch has this many
# steps or this many bytes.
EPOCH_STEPS = 600
EPOCH_BYTES = 32 * 2**20


class _Clock(keras.callbacks.Callback):
    """Times the steps, and reports each block of them to `answer`, which returns the next task.

    A step is timed from the end of the step before. The first step of an epoch is timed from its own beginning.
    """

    def __init__(
        self, answer: Callable[[Timing], TimeSteps], trainer: Trainer, steps_per_execution: int, *, on_cpu: bool
    ) -> None:
        super().__init__()
        self.steps = 0
        self.activity: Activity | None = None
        """The activity that is to be timed in place of further steps."""
        self._answer, self._trainer, self._steps_per_execution, self._on_cpu = (
            answer,
            trainer,
            steps_per_execution,
            on_cpu,
        )
        self._began = self._step_began = time.perf_counter()
        self._first_step_seconds: float | None = None
        self._compile_seconds: float | None = None
        self._block_length = WARM_UP_STEPS
        self._seconds: list[float] = []

    def restart(self) -> None:
        self._step_began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.activity:
            return
        self._trainer.distribution.wait_for(logs)
        if not self._on_cpu:
            self._trainer.distribution.synchronise()
        now = time.perf_counter()
        self.steps += 1
        if self._first_step_seconds is None:
            self._first_step_seconds = now - self._began
        else:
            self._seconds.append(now - self._step_began)
        if len(self._seconds) >= self._block_length:
            self._report(self._first_step_seconds)
        self.restart()

    def _report(self, first_step_seconds: float) -> None:
        if self._compile_seconds is None:
            self._compile_seconds = max(first_step_seconds - statistics.median(self._seconds), 0.0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        seconds = tuple(each / self._steps_per_execution for each in self._seconds)
        task = self._answer(Timing(seconds, self._compile_seconds, peak))
        self._block_length, self.activity = task.count, task.activity
        if self.activity:
            self.model.stop_training = True
        self._seconds = []
        self._trainer.heartbeat.enter(Phase.TIMING, self._trainer.workload.stall_timeout + first_step_seconds)


class _EpochStart(keras.callbacks.Callback):
    """Restarts the clock at an epoch's first step, so that validation and creating the iterator are not timed.

    It belongs first in the list of callbacks.
    """

    def __init__(self, clock: _Clock) -> None:
        super().__init__()
        self._clock = clock

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 0:
            self._clock.restart()


def time_steps(trainer: Trainer, answer: Callable[[Timing], TimeSteps], *, on_cpu: bool) -> NoReturn:
    """Trains with the workload's own callbacks until the process is killed, and times the steps.

    `answer` is given the timing of each block of steps, starting with the warm-up. It returns what to time next.
    """
    model, data = trainer.build(), _lengthened(trainer.data(), trainer.workload.batch_size)
    clock = _Clock(answer, trainer, trainer.steps_per_execution(model), on_cpu=on_cpu)
    while not clock.activity:
        taken = clock.steps
        trainer.fit(model, first=[_EpochStart(clock)], last=[clock], phase=Phase.TIMING, data=data, steps_only=True)
        if clock.steps == taken:
            raise WorkloadError("fit() returned without taking a step")
    activities, activity = Activities(trainer, model), clock.activity
    while True:
        activity = answer(Timing(activities.seconds_for(activity), 0.0, 0)).activity or activity


def _lengthened(data: Data, batch_size: int) -> Data:
    """Repeats short training data until an epoch reaches EPOCH_STEPS or EPOCH_BYTES."""
    train = data.train
    if not isinstance(train, Examples) or len(train) < batch_size:
        return data
    batch_bytes = sum(array.nbytes for array in leaves(train.arrays)) * batch_size / len(train)
    return data.lengthened(min(EPOCH_STEPS, int(EPOCH_BYTES / max(batch_bytes, 1))) * batch_size)
