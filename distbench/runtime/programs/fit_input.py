"""Reads the input of a script's call of fit(), as much of it as a training of at most `--steps` steps needs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distbench.backends.arrays import leaves
from distbench.core.errors import WorkloadError
from distbench.runtime.training.batches import is_pipeline, read_batches
from distbench.runtime.training.data import Data, Input, split_off_validation
from distbench.runtime.training.examples import Examples, read_examples, with_tuples

# Each epoch costs a validation and the callbacks, and a few epochs show what happens between two.
MOST_EPOCHS = 4
MOST_VALIDATION_STEPS = 25
# Large examples end the reading early, since every training holds its input in memory.
_MOST_BYTES = 2**30

_DEFAULT_BATCH_SIZE = 32
_KEPT_OPTIONS = ("class_weight", "validation_freq", "validation_batch_size", "shuffle", "initial_epoch")


@dataclass(frozen=True)
class FitSettings:
    """How a call of fit() is repeated with its input from memory."""

    batch_size: int
    epochs: int
    options: dict[str, Any]
    steps: int
    """The steps of one epoch."""
    cuts_epoch: bool
    """Whether the script's own epoch has more steps."""
    cuts_validation: bool
    own_epochs: int
    """How many epochs the script asks for."""


def read_input(arguments: dict[str, Any], most_steps: int) -> tuple[Data, FitSettings]:
    """`arguments` are those of the script's call. A generator among them is used up."""
    batch_size = int(arguments.get("batch_size") or _DEFAULT_BATCH_SIZE)
    x, validation = arguments.get("x"), arguments.get("validation_data")
    if not is_pipeline(x):
        x = read_examples(_parts(x, arguments.get("y"), arguments.get("sample_weight")), "fit()", None, "")
        if validation is None and arguments.get("validation_split"):
            split = split_off_validation(x, arguments["validation_split"])
            x, validation = split.train, split.validation
    shuffles = bool(arguments.get("shuffle", True))
    train, cuts_epoch = _one_pass(x, batch_size, arguments.get("steps_per_epoch"), most_steps, shuffles=shuffles)
    held_out, cuts_validation = None, False
    if validation is not None:
        if isinstance(validation, tuple | list):
            validation = read_examples(_parts(*validation), "fit()", None, "")
        size, own_steps = arguments.get("validation_batch_size") or batch_size, arguments.get("validation_steps")
        held_out, cuts_validation = _one_pass(validation, size, own_steps, min(most_steps, MOST_VALIDATION_STEPS))
    steps = math.ceil(len(train) / batch_size) if isinstance(train, Examples) else len(train.batches)
    first = int(arguments.get("initial_epoch", 0))
    own_epochs = int(arguments.get("epochs", 1)) - first
    epochs = max(min(own_epochs, MOST_EPOCHS, most_steps // steps), 1)
    options = {name: arguments[name] for name in _KEPT_OPTIONS if arguments.get(name) is not None}
    settings = FitSettings(
        int(train.first_size(batch_size)), first + epochs, options, steps, cuts_epoch, cuts_validation, own_epochs
    )
    return Data(train, held_out), settings


def _parts(x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, ...]:
    if x is None:
        raise WorkloadError("fit() got no input")
    return (x, y) if sample_weight is None else (x, y, sample_weight)


def _one_pass(
    source: Any, batch_size: int, own_steps: int | None, most_steps: int, *, shuffles: bool = False
) -> tuple[Input, bool]:
    """Returns one epoch of the input, or its start, and whether that is less than the script's own epoch."""
    wanted = int(min(own_steps if own_steps and own_steps > 0 else math.inf, most_steps))
    if not isinstance(source, Examples):
        batches = read_batches(source, "fit()", wanted, "", enough_bytes=_MOST_BYTES)
        is_cut = batches.endless and len(batches.batches) != own_steps
        return replace(batches.map(with_tuples), endless=False), is_cut
    example_bytes = sum(each.nbytes for each in leaves(source.arrays)) / len(source)
    steps = max(min(wanted, int(_MOST_BYTES / (example_bytes * batch_size))), 1)
    if len(source) <= steps * batch_size:
        return source, False
    # A short last batch is kept as it is, since some faults need one.
    count = (steps - 1) * batch_size + ((len(source) % batch_size if steps != own_steps else 0) or batch_size)
    order = np.random.RandomState(0).permutation(len(source)) if shuffles else np.arange(len(source))
    return source.select(np.sort(order[:count])), steps != own_steps
