"""Times what a user's program does besides the steady steps of fit()."""

import functools
import itertools
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import keras

from distbench.backends import active_framework
from distbench.core.failures import Phase
from distbench.core.observations import Activity
from distbench.runtime.training.data import Data, as_batches, first_batch, first_batches
from distbench.runtime.training.real_input import StopAfter, has_pipeline, has_real_input, real_arguments
from distbench.runtime.training.trainer import Trainer

# One measurement has this many batches or calls, or fewer once it has taken _SECONDS.
_BATCHES = 12
_SECONDS = 0.1
# Prefetching hides the cost of the first batches, so the real input is timed for longer.
_REAL_STEPS = 40
_REAL_SECONDS = 0.4
_EPOCHS = 2


class _Ends(keras.callbacks.Callback):
    """Notes when each batch ends. With `seconds`, it ends a training once that long has passed since the first."""

    def __init__(self, trainer: Trainer, seconds: float | None = None) -> None:
        super().__init__()
        self.times: list[float] = []
        self._distribution, self._seconds = trainer.distribution, seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._distribution.wait_for(logs)
        self.times.append(time.perf_counter())
        if self._seconds and self.times[-1] - self.times[0] > self._seconds:
            self.model.stop_training = True

    on_test_batch_end = on_predict_batch_end = on_train_batch_end

    @property
    def between(self) -> list[float]:
        return [later - earlier for earlier, later in itertools.pairwise(self.times)]


class Activities:
    """Each measurement is one whole call of Keras, so that no thread of it works on while another process is timed."""

    def __init__(self, trainer: Trainer, model: Any) -> None:
        self._trainer, self._model = trainer, model
        self._size = trainer.workload.batch_size
        self._real: dict[str, Any] | None = None
        self._measures: dict[Activity, Callable[[], list[float]]] = {
            Activity.REAL_INPUT: self._real_input,
            Activity.COMPUTE: lambda: self._steps_on({"x": self._in_memory}) if self._has_pipeline else [],
            Activity.EPOCH_GAP: self._epoch_gap,
            Activity.EVALUATE: lambda: self._batches_of(model.evaluate),
            Activity.PREDICT: lambda: self._batches_of(model.predict),
            Activity.TRAIN_ON_BATCH: self._train_on_batch,
        }

    def seconds_for(self, activity: Activity) -> tuple[float, ...]:
        """The mean time of one unit of the activity, or nothing if it cannot be timed."""
        self._trainer.heartbeat.enter(Phase.TIMING)
        try:
            seconds = self._measures[activity]()
        except Exception:  # the fidelity trainings report what fails in the user's program
            traceback.print_exc()
            return ()
        return (statistics.fmean(seconds),) if seconds else ()

    @property
    def _has_pipeline(self) -> bool:
        return has_real_input(self._trainer) and has_pipeline(self._trainer)

    def _real_input(self) -> list[float]:
        if not self._has_pipeline:
            return []
        trainer = self._trainer
        arguments = self._real or real_arguments(trainer, self._model)
        self._real = arguments
        if isinstance(arguments["x"], Iterator) and not arguments.get("steps_per_epoch"):  # it runs out
            self._real = real_arguments(trainer, trainer.build()) if trainer.job.program else None
        return self._steps_on(arguments | {"validation_data": None, "validation_steps": None})

    @functools.cached_property
    def _in_memory(self) -> Any:
        batches = as_batches(first_batches(self._trainer.data().train, _REAL_STEPS, self._size), self._size)
        dataset = batches.dataset(self._size)
        if active_framework().inputs.is_dataset(dataset):  # the replay itself goes through a Python generator
            dataset = dataset.cache()
            list(dataset)
        return dataset

    def _steps_on(self, arguments: dict[str, Any]) -> list[float]:
        ends, trainer = _Ends(self._trainer, _REAL_SECONDS), self._trainer
        one_epoch = arguments | {"initial_epoch": 0, "epochs": 1}
        trainer.fit_as_given(self._model, one_epoch, last=[ends, StopAfter(_REAL_STEPS)], phase=Phase.TIMING)
        return [each / trainer.steps_per_execution(self._model) for each in ends.between]

    def _epoch_gap(self) -> list[float]:
        """From the last step of an epoch to the first of the next, with the callbacks but without validation."""
        ends = _Ends(self._trainer)
        data = Data(first_batches(self._trainer.data().train, 1, self._size), None)
        self._trainer.fit_briefly(self._model, data, _EPOCHS, ends)
        return ends.between

    def _batches_of(self, method: Callable[..., Any]) -> list[float]:
        one = first_batch(self._trainer.data().test, self._size)
        repeated = type(one)(one.batches * _BATCHES, from_py_dataset=one.from_py_dataset)
        ends = _Ends(self._trainer)
        method(**self._trainer.distribution.feed(repeated.arguments(self._size)), verbose=0, callbacks=[ends])
        return ends.between

    def _train_on_batch(self) -> list[float]:
        [batch] = first_batch(self._trainer.data().train, self._size).batches
        times = [time.perf_counter()]
        while len(times) <= _BATCHES and times[-1] - times[0] < _SECONDS:
            self._model.train_on_batch(*batch)
            times.append(time.perf_counter())
        return [later - earlier for earlier, later in itertools.pairwise(times)]
