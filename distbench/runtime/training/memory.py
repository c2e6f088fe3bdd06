"""Watches whether a process's memory keeps growing with steps, with epochs or with models."""

import ctypes
import gc
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras

from distbench.core.failures import Phase
from distbench.core.observations import LEAST_LEAK, Growth, Round
from distbench.runtime.process.children import LINUX
from distbench.runtime.training.data import Data, first_batches
from distbench.runtime.training.trainer import Trainer

# After a warm-up, memory is watched until it has been level for a few epochs, or has grown for many.
_WARM_UP_EPOCHS, _RECENT_EPOCHS, _MOST_EPOCHS = 2, 2, 18
_LEVEL_BYTES = LEAST_LEAK / 2
_PARTS = 3
# An epoch is cut down to take about this long.
_EPOCH_SECONDS = 0.1
_MOST_STEPS = 100
# The real input serves only if one of its epochs is this short.
LONGEST_REAL_EPOCH_SECONDS = 0.7

_WARM_UP_MODELS, _MODELS = 2, 3


def _memory_in_use() -> int:
    """The bytes of private memory, once Python and the allocator have given back what they can."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    lines = Path("/proc/self/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(("RssAnon:", "VmSwap:")))


def _least_growth(samples: list[int]) -> float:
    """The growth from one sample to the next, in the part of the samples that grows least."""
    length = (len(samples) - 1) // _PARTS
    return min(later - earlier for earlier, later in itertools.pairwise(samples[::length])) / length


class _Sampler(keras.callbacks.Callback):
    """Reads the memory after each epoch, and keeps the user's callbacks from ending the training."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: list[int] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.samples.append(_memory_in_use())
        self.model.stop_training = self.is_level

    @property
    def recent_growth(self) -> float:
        return (self.samples[-1] - self.samples[-1 - _RECENT_EPOCHS]) / _RECENT_EPOCHS

    @property
    def is_level(self) -> bool:
        return len(self.samples) >= _WARM_UP_EPOCHS + _RECENT_EPOCHS and self.recent_growth < _LEVEL_BYTES


def _growth_in_epochs(fit: Callable[[int, Any], None]) -> float:
    """`fit(epochs, callback)` trains for that many epochs."""
    sampler = _Sampler()
    fit(_WARM_UP_EPOCHS + _MOST_EPOCHS, sampler)
    return sampler.recent_growth if sampler.is_level else _least_growth(sampler.samples[_WARM_UP_EPOCHS - 1 :])


def _replay_of(trainer: Trainer, steps: int) -> Data:
    data, size = trainer.data(), trainer.workload.batch_size
    train = first_batches(data.lengthened(steps * size).train, steps, size)
    return Data(train, data.validation and first_batches(data.validation, 1, size))


def watch_epochs(trainer: Trainer, model: Any, real: dict[str, Any] | None) -> Iterator[Growth]:
    """Trains the model further. `real` are the arguments of a fit() on the real input, if its epochs are short."""
    if not LINUX:
        return

    def on_replay(steps: int) -> float:
        return _growth_in_epochs(
            lambda epochs, last: trainer.fit_briefly(model, _replay_of(trainer, steps), epochs, last)
        )

    def on_real_input(epochs: int, last: Any) -> None:
        arguments = (real or {}) | {"initial_epoch": 0, "epochs": epochs}
        trainer.fit_as_given(model, arguments, last=[last], phase=Phase.MEMORY)

    of_real = Growth(Round.REAL_EPOCH, _growth_in_epochs(on_real_input)) if real else None
    if of_real and of_real.bytes_per_round < _LEVEL_BYTES:
        yield of_real
        return
    steps = _steps_in_a_short_epoch(trainer, model)
    growth = Growth(Round.EPOCH, on_replay(steps))
    if growth.bytes_per_round >= LEAST_LEAK and steps > 1 and on_replay(1) < growth.bytes_per_round / 2:
        growth = replace(growth, per=Round.STEP, steps_per_round=steps)
    yield of_real if of_real and growth.bytes_per_round < LEAST_LEAK else growth


def _steps_in_a_short_epoch(trainer: Trainer, model: Any) -> int:
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_batch_end=lambda *_, **__: ends.append(time.perf_counter()))
    trainer.fit_briefly(model, _replay_of(trainer, 3 * trainer.steps_per_execution(model)), 1, clock)
    seconds = min((later - earlier for earlier, later in itertools.pairwise(ends)), default=_EPOCH_SECONDS)
    data, size = trainer.data(), trainer.workload.batch_size
    available = len(data.lengthened(_MOST_STEPS * size).train) // data.train.first_size(size)
    return max(min(int(_EPOCH_SECONDS / seconds), _MOST_STEPS, available), 1)


def watch_models(trainer: Trainer) -> Iterator[Growth]:
    """Builds and fits one model after another, and clears Keras's session after each, as cross-validation does."""
    samples = []
    for _ in range(_WARM_UP_MODELS + _MODELS if LINUX else 0):
        trainer.fit_briefly(trainer.build(), _replay_of(trainer, 1), 1)
        keras.backend.clear_session()
        samples.append(_memory_in_use())
    if samples:
        yield Growth(Round.MODEL, _least_growth(samples[_WARM_UP_MODELS - 1 :]))
