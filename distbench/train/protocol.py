"""What the host and a stack's server say to each other.

The jobs of one session run in one process, and differ only in their task and its arguments. A later job may use a
model that an earlier one traced, but never needs to: all that it needs is in the scratch folder.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from distbench.records.schema import Devices, Failure, Reference, Run
from distbench.strategies import SINGLE
from distbench.tiers import Tier
from distbench.train.updates import Compared

Task = Literal[
    "describe",
    "start",
    "reference",
    "train",
    "evaluate",
    "step_noise",
    "prepare_recheck",
    "recheck",
    "expect_outputs",
    "outputs",
    "rehearse",
    "fit",
    "time",
    "block",
]

# Importing, loading data and tracing take no steps, so they have this allowance instead of `stall_timeout`.
SETUP_SECONDS = 300.0

SEED = 0

# A model that is random by design also trains from these seeds.
OTHER_SEEDS = (1, 2, 3)

# Set where the machine has a GPU that a stack should see.
GPU_VARIABLE = "DISTBENCH_EXPECT_GPU"

# The spacing of numbers near 1.
SPACING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True)
class Seat:
    """One worker's place in a cluster that spans nodes."""

    addresses: tuple[str, ...]
    worker: int
    on_node: int
    """Its index among its node's workers, and so its GPU's."""
    most_on_node: int


@dataclass(frozen=True)
class Job:
    task: Task
    file: Path
    workload: str = ""
    strategy: str = SINGLE
    scratch: Path = Path()
    """Where the jobs that share a reference leave weights for each other. The workload's data is a level up."""
    as_written: bool = False
    steps: tuple[int, ...] = ()
    """The steps to restart once more, for a recheck."""
    block: int = 0
    """How many steps to time."""
    seed: int = SEED
    """Of the initial weights, the batch order and random draws, for a training as written."""
    shards: int = 1
    """A model on one device takes each batch in this many parts, as that many replicas would."""
    rounding: float = 0.0
    """Twins are nudged by at least this, for a device that rounds more coarsely than its dtypes say."""
    watch_reading: bool = False
    seat: Seat | None = None
    """With one, the session runs only that worker, and the host combines the workers' replies."""


@dataclass(frozen=True)
class Reply:
    value: object = None
    failure: Failure | None = None
    devices: Devices | None = None
    read: dict[str, str] = field(default_factory=dict)
    """With `watch_reading`: the files that were read, and a stamp of each."""


@dataclass(frozen=True)
class Hello:
    """The server's first message: what it imported, or why it could not."""

    keras: str = ""
    tensorflow: str = ""
    python: str = ""
    error: str = ""


@dataclass(frozen=True)
class Declared:
    """A workload, as its file declares it."""

    name: str
    strategies: tuple[str, ...]
    requires: tuple[str, ...]
    tier: Tier
    may_write: bool
    """Whether it has callbacks or after_fit(), which may keep checkpoints at a fixed path."""


@dataclass(frozen=True)
class Sketch:
    """One worker's weights after a step, in brief, to hold against the other workers'."""

    step: int
    moved: float
    variables: tuple[tuple[str, tuple[float, ...]], ...]
    """Names and projections."""


@dataclass(frozen=True)
class Trained:
    run: Run
    """Its figures on one device are left to an "evaluate" job."""
    evaluated: bool
    """Whether the strategy ran evaluate(). A custom loop asks nothing of Keras's own steps."""
    steps: tuple[Compared, ...]
    sketches: tuple[Sketch, ...]
    step_seconds: float


@dataclass(frozen=True)
class Referenced:
    reference: Reference
    has_outputs: bool
    """Whether the workload defines after_fit()."""
    step_seconds: float
