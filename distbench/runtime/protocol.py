"""The messages between the host and a stack's server.

The jobs of one session run in one process, and differ only in their task. A later job may use a model that an earlier
one has traced, but never needs to: everything that it needs is in the scratch folder.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, cast

from distbench.core.executed_code import ExecutedCode
from distbench.core.failures import Failure
from distbench.core.schema import Devices
from distbench.core.strategies import SINGLE, WorkerSlot
from distbench.core.suspects import Suspect
from distbench.project.programs import Program
from distbench.runtime.tasks import Result, Task

# Importing, loading data and tracing take no steps, so they have this allowance instead of `stall_timeout`.
SETUP_SECONDS = 300.0
# The first job of a workload leaves its data in this file, beside the scratch folders, and the others train on that.
DATA_FILE = "data"

STACK_FOLDER_VARIABLE = "DISTBENCH_STACK_FOLDER"


def stack_folder() -> Path:
    """Inside a stack: a scratch folder that all sessions of its server share."""
    return Path(os.environ[STACK_FOLDER_VARIABLE])


@dataclass(frozen=True)
class Hello:
    """The server's first message: the versions that it has imported, or why it could not import them."""

    keras: str = ""
    framework: str = ""
    python: str = ""
    error: str = ""
    executed: ExecutedCode | None = None
    """What importing Keras has executed of it."""


@dataclass(frozen=True)
class Job(Generic[Result]):
    """A task, and the training that it is about."""

    task: Task[Result]
    file: Path
    workload: str = ""
    strategy: str = SINGLE
    scratch: Path = Path()
    """Where the jobs that share a reference leave weights for each other. The workload's data is one level up."""
    as_written: bool = False
    """Whether dropout, batch statistics and the like stay on, although they differ between replicas by design."""
    batch_parts: int = 1
    """If above 1, a model on one device takes each batch in this many parts, as that many replicas would."""
    rounding: float = 0.0
    """Twins are nudged by at least this much, for a device that rounds more coarsely than its dtypes say."""
    watch_reading: bool = False
    """Whether the reply lists the files that the workload has read."""
    slot: WorkerSlot | None = None
    """If it is set, the session runs only that one worker, and the host combines the replies of all workers."""
    for_other_stacks: bool = False
    """Whether to switch off all that could differ on another stack, even if it is the same for replicas here."""
    switched_off: tuple[Suspect, ...] = ()
    batch_statistics: bool = False
    """Whether BatchNormalization stays as it is, since both trainings that are compared see whole batches."""
    least_epochs: int = 1
    """A workload with fewer epochs trains for this many."""
    stride: int = 1
    """A training without a law is watched only after every this many batches, and at the end of each epoch."""
    parts: tuple[str, ...] | None = None
    """The parts of the workload to train, or None for all that it has."""
    program: Program | None = None
    """The script or saved model from which the workload is made. `file` is then its file."""
    first_look: bool = False
    """Whether a reference goes without its twins, and saves no steps to restart."""
    brief: bool = False
    """Whether the data is cut to a few batches, and the reply has digests of the graphs that were traced."""


@dataclass(frozen=True)
class Reply(Generic[Result]):
    """The answer to a job: either its result or a failure."""

    value: Result | None = None
    failure: Failure | None = None
    devices: Devices | None = None
    read: dict[str, str] = field(default_factory=dict)
    """The files that were read, each with its stamp, if the job asked for them."""
    executed: ExecutedCode | None = None
    """What the session has executed of Keras so far, or None if that is unknown."""
    graphs: tuple[str, ...] = ()
    """For a `brief` job: digests of the graphs that the session has traced so far."""

    @property
    def result(self) -> Result:
        """The value of a job that has succeeded."""
        assert self.failure is None, self.failure
        return cast(Result, self.value)
