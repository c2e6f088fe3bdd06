"""What the host and a stack's server say to each other. Each job runs in a process of its own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from distbench.records.schema import Devices, Failure, Reference, Run, Step
from distbench.strategies import SINGLE
from distbench.tiers import Tier

Task = Literal[
    "describe",
    "start",
    "reference",
    "prepare_restarts",
    "train",
    "recheck",
    "expect_outputs",
    "outputs",
    "rehearse",
    "time",
]

# Importing, loading data and tracing take no steps, so they have this allowance instead of `stall_timeout`.
SETUP_SECONDS = 300.0

# A model that is random by design also trains from these seeds.
OTHER_SEEDS = (1, 2, 3)

# Set where the machine has a GPU that a stack should see.
GPU_VARIABLE = "DISTBENCH_EXPECT_GPU"

# The spacing of numbers near 1.
SPACING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True)
class Job:
    task: Task
    file: Path
    workload: str = ""
    strategy: str = SINGLE
    scratch: Path = Path()
    """Where the jobs that share a reference leave weights for each other. The workload's data is a level up."""
    as_written: bool = False
    recheck: tuple[int, ...] = ()
    """The steps to restart once more. Without them, restarts are sampled throughout training."""
    seed: int = 0
    """Of the initial weights, the batch order and random draws, for a training as written."""
    shards: int = 1
    """A model on one device takes each batch in this many parts, as that many replicas would."""
    rounding: float = 0.0
    """Twins are nudged by at least this, for a device that rounds more coarsely than its dtypes say."""


@dataclass(frozen=True)
class Reply:
    value: object = None
    failure: Failure | None = None
    devices: Devices | None = None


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
    steps: tuple[Step, ...]
    sketches: tuple[Sketch, ...] = ()


@dataclass(frozen=True)
class Referenced:
    reference: Reference
    has_outputs: bool
    """Whether the workload defines after_fit()."""
