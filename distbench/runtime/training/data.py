"""A workload's training and held-out data, in whichever form it came."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distbench.core.errors import WorkloadError
from distbench.runtime.training.batches import Batches, read_batches
from distbench.runtime.training.examples import Examples, read_examples
from distbench.workload import defines

Input = Examples | Batches


@dataclass(frozen=True)
class Data:
    train: Input
    validation: Input | None

    @property
    def test(self) -> Input:
        """The input on which the trained model is evaluated: the validation data, or else the training data."""
        return replace(self.validation or self.train, endless=False)

    def lengthened(self, count: int) -> "Data":
        """Returns the data with its training examples repeated up to `count`. Batched input stays as it is."""
        if isinstance(self.train, Batches) or len(self.train) >= count:
            return self
        return replace(self, train=self.train.select(np.arange(count) % len(self.train)))

    def shuffled(self, seed: int) -> "Data":
        """Returns the data with its training examples shuffled. As in fit(), only arrays are shuffled, not datasets."""
        if isinstance(self.train, Batches) or self.train.from_dataset:
            return self
        return replace(self, train=self.train.select(np.random.RandomState(seed).permutation(len(self.train))))


def read_data(workload: Any) -> Data:
    """Reads a workload's training and validation input into memory, and applies any `validation_split`."""
    options = workload.fit_options

    def read(
        batched_method: str, unbatched_method: str, steps_option: str, batch_size: int, passes: int
    ) -> Input | None:
        steps = options.get(steps_option)
        if defines(type(workload), batched_method):
            return read_batches(
                getattr(workload, batched_method)(), f"{batched_method}()", steps and steps * passes, steps_option
            )
        data = getattr(workload, unbatched_method)()
        if data is None and unbatched_method != "data":
            return None
        return read_examples(data, f"{unbatched_method}()", steps and steps * batch_size * passes, steps_option)

    train = read("batches", "data", "steps_per_epoch", workload.batch_size, workload.epochs)
    assert train is not None
    batch_size = options.get("validation_batch_size") or workload.batch_size
    held_out = read("validation_batches", "validation_data", "validation_steps", batch_size, 1)
    if held_out is None and (split := options.get("validation_split")):
        if isinstance(train, Batches):
            raise WorkloadError("validation_split cannot divide batches(); define validation_batches()")
        kept = math.floor(len(train) * (1 - split))  # as Keras does: the last share, before any shuffling
        if not 0 < kept < len(train):
            raise WorkloadError(f"validation_split={split} leaves no examples on one side of {len(train)}")
        return Data(train.select(slice(kept)), train.select(slice(kept, None)))
    return Data(train, held_out)
