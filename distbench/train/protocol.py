"""What the host and a stack's server say to each other. Each job runs in a process of its own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from distbench.records.schema import Devices, Failure, Run, Step
from distbench.strategies import SINGLE

Task = Literal["describe", "reference", "prepare_restarts", "train", "recheck", "rehearse", "time"]

# Importing, loading data and tracing take no steps, so they have this allowance instead of `stall_timeout`.
SETUP_SECONDS = 300.0


@dataclass(frozen=True)
class Job:
    task: Task
    file: Path
    workload: str = ""
    strategy: str = SINGLE
    scratch: Path = Path()
    """Where the jobs of one workload leave data and weights for each other."""
    as_written: bool = False
    recheck: tuple[int, ...] = ()
    """The steps to restart once more. Without them, restarts are sampled throughout training."""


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


@dataclass(frozen=True)
class Trained:
    run: Run
    steps: tuple[Step, ...]
