"""Gives Keras the user's own input as it is, and notes what reaches the training steps."""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from distbench.backends import active_framework
from distbench.backends.framework import SHUFFLE
from distbench.backends.seeding import seed_everything
from distbench.core.failures import Phase
from distbench.runtime.tasks import SEED, Arrivals, ArrivedEpoch
from distbench.runtime.training.batches import Batches, is_pipeline
from distbench.runtime.training.examples import Examples, with_text_tensors
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.runtime.training.trainer import Trainer
from distbench.workload import defines

_WATCHED_EPOCHS = 2
# A random filter lets a different number of examples through each time, within this many times their square root.
_RANDOM_LEEWAY = 4


def has_real_input(trainer: Trainer) -> bool:
    """Whether fit() gets other input in the user's own program than in distbench's trainings."""
    if isinstance(trainer.workload, ProgramWorkload):
        return bool(trainer.job.program and not trainer.job.program.model)
    return not trainer.uses_custom_loop and has_pipeline(trainer)


def has_pipeline(trainer: Trainer) -> bool:
    train = trainer.unshuffled_data.train
    return not isinstance(train, Examples) or train.from_dataset


def real_arguments(trainer: Trainer, model: Any) -> dict[str, Any]:
    """The arguments with which the user's own program would call fit() on this new model."""
    workload = trainer.workload
    if isinstance(workload, ProgramWorkload):
        return workload.fit_arguments(model) or {}

    def source(batched: str, unbatched: str, batch_size: int) -> Any:
        found: Any = getattr(workload, batched)() if defines(type(workload), batched) else None
        if found is not None:
            return found
        examples = getattr(workload, unbatched)()
        return examples.batch(batch_size) if is_pipeline(examples) else examples and tuple(examples)

    seed_everything(SEED)
    options = workload.fit_options | {"x": source("batches", "data", workload.batch_size), "epochs": workload.epochs}
    held_out = trainer.unshuffled_data.validation
    if options.pop("validation_split", None) and held_out and not has_own_validation(workload):
        return options | held_out.validation_arguments(workload.batch_size)
    size = options.get("validation_batch_size") or workload.batch_size
    validation = source("validation_batches", "validation_data", size)
    if isinstance(validation, tuple):
        assert isinstance(held_out, Examples)
        return options | {"validation_data": with_text_tensors(held_out.arrays), "validation_batch_size": size}
    return options | {"validation_data": validation, "validation_batch_size": None}


def has_own_validation(workload: Any) -> bool:
    return any(defines(type(workload), each) for each in ("validation_data", "validation_batches"))


class StopAfter(keras.callbacks.Callback):
    """Ends the training once an epoch has had this many steps."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.was_reached = False
        self._most, self._steps = steps, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._steps = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps += 1
        if self._steps >= self._most:
            self.was_reached = self.model.stop_training = True


class _Watcher(keras.callbacks.Callback):
    """Collects a checksum of each example that a training step gets."""

    def __init__(self, wait: Callable[[], None]) -> None:
        super().__init__()
        self.epochs: list[ArrivedEpoch] = []
        self.is_on = True
        self._wait = wait
        self._batches = 0
        self._examples: list[int] = []

    def note(self, *arrays: Any) -> None:
        if self.is_on:
            self._examples += list(map(_checksum, zip(*(each for each in arrays if np.ndim(each)), strict=False)))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._batches, self._examples = 0, []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._batches += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._wait()
        self.epochs.append(ArrivedEpoch(self._batches, tuple(self._examples)))


def _checksum(parts: tuple[Any, ...]) -> int:
    """Zeros at the end do not count, since a ragged example is padded to the longest on its replica."""
    rows = (np.asarray(each) for each in parts)
    content = b"|".join(
        repr(row.tolist()).encode() if row.dtype == object else row.tobytes().rstrip(b"\0") for row in rows
    )
    return zlib.crc32(content) << 32 | zlib.adler32(content)


def train_on_real_input(trainer: Trainer) -> tuple[Any, Arrivals, dict[str, Any] | None]:
    """Trains a new model for two epochs, or until an epoch is longer than the replay's.

    It returns the model, what arrived, and the arguments of fit() if that can be called again for whole epochs.
    """
    framework, train = active_framework(), trainer.unshuffled_data.train
    trainer.distribution.leave_sharding_of_input_to_keras()
    with framework.watching_draws() as draws:
        model = trainer.build()
        trainer.heartbeat.enter(Phase.REAL_INPUT)
        arguments = real_arguments(trainer, model)
    source, steps = arguments.get("x"), arguments.get("steps_per_epoch")
    is_used_up = isinstance(source, Iterator) and not steps
    first = arguments.get("initial_epoch", 0)
    arguments["epochs"] = min(arguments.get("epochs", 1), first + (1 if is_used_up else _WATCHED_EPOCHS))
    replayed = len(train.batches) if isinstance(train, Batches) else math.ceil(len(train) / trainer.workload.batch_size)
    program = trainer.job.program
    stop = StopAfter(math.ceil((program.steps if program else 2 * replayed) / trainer.steps_per_execution(model)) + 1)
    watcher = _Watcher(framework.wait_for_notes)
    traces = framework.watch_steps(model, watcher.note)
    trainer.fit_as_given(model, arguments, last=[watcher, stop], phase=Phase.REAL_INPUT)
    watcher.is_on = False
    leeway = _leeway(source, train, is_cut=bool(steps or stop.was_reached), is_random=bool(draws - {SHUFFLE}))
    epochs = tuple(watcher.epochs) if traces else ()
    per_replica = 0 if model.run_eagerly else len(traces or ()) // trainer.distribution.traces_of_a_step
    repeatable = not (is_used_up or stop.was_reached)
    return model, Arrivals(epochs, leeway, per_replica), arguments if repeatable and is_pipeline(source) else None


def _leeway(source: Any, replay: Examples | Batches, *, is_cut: bool, is_random: bool) -> float:
    """By how many examples an epoch of this input may differ between two healthy trainings."""
    inputs = active_framework().inputs
    if inputs.is_distributed(source):
        return math.inf  # each replica may get a whole batch, by design
    if is_cut:  # which batches come first is chance, so they must all be of one size
        return math.inf if isinstance(replay, Batches) and len(replay.sizes()) > 1 else 0.0
    has_known_length = not inputs.is_dataset(source) or inputs.has_known_length(source)
    return _RANDOM_LEEWAY * math.sqrt(len(replay)) if is_random and not has_known_length else 0.0
