"""A workload's training and held-out data, in whichever form it came."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distbench.backends.arrays import named_arrays
from distbench.core.errors import WorkloadError
from distbench.runtime.training.batches import Batches, read_batches
from distbench.runtime.training.examples import Examples, read_examples, with_tuples
from distbench.workload import defines

Input = Examples | Batches

# In its second step an optimizer first uses its state, and the third shows what it then made of it.
_BRIEF_BATCHES = 3

_COUNTING_OPTIONS = frozenset({"steps_per_epoch", "validation_steps", "validation_batch_size"})


@dataclass(frozen=True)
class Data:
    train: Input
    validation: Input | None

    @property
    def test(self) -> Input:
        """The input on which the trained model is evaluated: the validation data, or else the training data."""
        return replace(self.validation or self.train, endless=False)

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The training data, and the validation data if there is any."""
        return (self.train, self.validation) if self.validation else (self.train,)

    def map(self, function: Callable[[Any], Any]) -> "Data":
        """Returns the data with the function applied to each piece that has the form of a batch."""
        return Data(self.train.map(function), self.validation and self.validation.map(function))

    def first_non_finite(self) -> str:
        """Where the data first holds NaN or infinity, in words. It is empty if every number is finite."""
        for role, source in zip(("training", "validation"), self.inputs, strict=False):
            for chunk in source.chunks:
                for name, array in named_arrays(chunk):
                    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
                        value = "NaN" if np.isnan(array[~finite][0]) else "infinity"
                        return f"the {role} data holds {value} in {name}"
        return ""

    def lengthened(self, count: int) -> "Data":
        """Returns the data with its training examples repeated up to `count`. Batched input stays as it is."""
        if isinstance(self.train, Batches) or len(self.train) >= count:
            return self
        return replace(self, train=self.train.select(np.arange(count) % len(self.train)))

    def shortened(self, workload: Any) -> "Data":
        """Returns the data with only a few whole batches, and a short one if it had that.

        Batched input stays as it is, since later batches may have other shapes. So does all input that options count.
        """

        def shorten(source: Input) -> Input:
            if isinstance(source, Batches):
                return source
            return source.select(slice(_BRIEF_BATCHES * workload.batch_size + len(source) % workload.batch_size))

        if not _COUNTING_OPTIONS.isdisjoint(workload.fit_options):
            return self
        return Data(shorten(self.train), self.validation and shorten(self.validation))

    def shuffled(self, seed: int) -> "Data":
        """Returns the data with its training examples shuffled. As in fit(), only arrays are shuffled, not datasets."""
        if isinstance(self.train, Batches) or self.train.from_dataset:
            return self
        return replace(self, train=self.train.select(np.random.RandomState(seed).permutation(len(self.train))))


def as_batches(source: Input, batch_size: int) -> Batches:
    """The input as the batches that Keras would make of it. They are replayed as a dataset if they were examples."""
    if isinstance(source, Batches):
        return source
    parts = (source.select(slice(start, start + batch_size)) for start in range(0, len(source), batch_size))
    return Batches(tuple(with_tuples(each.arrays) for each in parts), from_py_dataset=False, endless=source.endless)


def read_data(workload: Any) -> Data:
    """Reads a workload's training and validation input into memory, and applies any `validation_split`."""
    options = workload.fit_options

    def read(
        batched_method: str, unbatched_method: str, steps_option: str, batch_size: int, passes: int
    ) -> Input | None:
        steps = options.get(steps_option)
        source = getattr(workload, batched_method)() if defines(type(workload), batched_method) else None
        if source is not None:
            return read_batches(source, f"{batched_method}()", steps and steps * passes, steps_option)
        data = getattr(workload, unbatched_method)()
        if data is None:
            return None
        return read_examples(data, f"{unbatched_method}()", steps and steps * batch_size * passes, steps_option)

    train = read("batches", "data", "steps_per_epoch", workload.batch_size, workload.epochs)
    if train is None:
        method = "batches()" if defines(type(workload), "batches") else "data()"
        raise WorkloadError(f"{method} must return the training data, not None")
    batch_size = options.get("validation_batch_size") or workload.batch_size
    held_out = read("validation_batches", "validation_data", "validation_steps", batch_size, 1)
    if held_out is None and (split := options.get("validation_split")):
        if isinstance(train, Batches):
            raise WorkloadError("validation_split cannot divide batches(); define validation_batches()")
        return split_off_validation(train, split)
    return Data(train, held_out)


def split_off_validation(examples: Examples, share: float) -> Data:
    kept = math.floor(len(examples) * (1 - share))  # as Keras does: the last share, before any shuffling
    if not 0 < kept < len(examples):
        raise WorkloadError(f"validation_split={share} leaves no examples on one side of {len(examples)}")
    return Data(examples.select(slice(kept)), examples.select(slice(kept, None)))


def first_batch(source: Input, batch_size: int) -> Batches:
    return as_batches(first_batches(source, 1, batch_size), batch_size)


def first_batches(source: Input, count: int, batch_size: int) -> Input:
    """The start of the input, which ends there even if the input is endless."""
    if isinstance(source, Batches):
        return replace(source, batches=source.batches[:count], endless=False)
    return replace(source.select(slice(count * batch_size)), endless=False)
