"""What is seen of a user's program when it runs as it is: the input that reaches its steps, and its memory."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class InputEpoch:
    """What reached the training steps of all replicas and workers in one epoch."""

    batches: int
    examples: int
    distinct: int


@dataclass(frozen=True, slots=True)
class RealInput:
    """The first epochs of a fit() that got the user's own input, and not its replay."""

    epochs: tuple[InputEpoch, ...]
    """It is empty if the steps could not be watched, because XLA compiles them."""
    leeway: float
    """By how many examples an epoch may differ from another training's by chance or by design."""
    traces: int
    """How often the training step was traced for each replica."""
    renewed: float | None = None
    """The share of the second epoch's examples that the first did not have, as after a random augmentation."""
    mixed: float | None = None
    """How far an example moved between the two epochs on average, as a share of an epoch. A full shuffle gives 1/3."""


class Round(StrEnum):
    """What memory may grow with."""

    STEP = "step"
    EPOCH = "epoch"
    REAL_EPOCH = "epoch of the real input"
    MODEL = "model that is built and fitted"


@dataclass(frozen=True, slots=True)
class Growth:
    """How much a process's memory grows over rounds of the same work, after the first rounds have warmed it up."""

    per: Round
    bytes_per_round: float
    """The least growth among the parts of the measurement, so that one burst does not count."""
    steps_per_round: int = 1
    """For `Round.STEP`, a round has this many steps."""
    is_like_other_stack: bool = False
    """Whether it is close to a leak on the stack that it is compared with, and so counts as one too."""


# Memory that grows by less than this in an epoch is taken to be level, and is not watched for longer. A healthy
# training's grows by a few kilobytes, for its history.
LEAST_LEAK = 256 * 2**10
# Building and tracing a model leaves some caches behind by design.
LEAST_LEAK_FOR_A_MODEL = 2 * 2**20


class Activity(StrEnum):
    """What is timed in a user's own case besides the steady steps of fit(). Each value names one unit of it."""

    REAL_INPUT = "a step with the real input"
    COMPUTE = "a step with its input in memory"
    """It is timed just as REAL_INPUT is, to tell how long that waits for its input."""
    EPOCH_GAP = "the gap between epochs"
    EVALUATE = "a batch of evaluate"
    PREDICT = "a batch of predict"
    TRAIN_ON_BATCH = "a call of train_on_batch"


@dataclass(frozen=True, slots=True)
class Restored:
    """What a stack makes of a model that the old stack has saved. The arrays are kept as projections."""

    file: str
    error: str = ""
    """Why it did not load, predict or resume. If it is set, the other fields are empty."""
    weights: tuple[float, ...] = ()
    predictions: tuple[float, ...] = ()
    update: tuple[float, ...] = ()
    """How one further step moved the weights."""
    loss: float = 0.0
    noise: float = 0.0
    """The gap of that step when it starts from weights that are nudged as a twin's are."""
