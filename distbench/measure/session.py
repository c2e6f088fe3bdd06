"""The host's handle on one training's processes, wherever they run."""

import abc
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from distbench.core.errors import DistbenchError
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import Result
from distbench.system.paths import builtin_dir

# How long the host waits after a training was killed. A scheduler or a shutdown signals one process after another, and
# if the host is next, the training's death must not be recorded as a crash.
GRACE_SECONDS = 2


class Stopped(DistbenchError):
    """The server was closed or the session interrupted during a job, as after Ctrl-C. The job has no result."""


class Session(abc.ABC):
    """A process of a stack that runs jobs, or on a cluster one process for each worker.

    It ends at its first failure.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def run(self, job: Job[Result]) -> Reply[Result]:
        """Sends the job and waits for its reply. For a user's own workload, the files that it reads are tracked."""
        self.send(replace(job, watch_reading=not job.file.is_relative_to(builtin_dir())))
        return self.receive(job)

    @property
    @abc.abstractmethod
    def closed(self) -> bool: ...

    @abc.abstractmethod
    def send(self, job: Job[Any]) -> None: ...

    @abc.abstractmethod
    def receive(self, job: Job[Result]) -> Reply[Result]: ...

    @abc.abstractmethod
    def close(self) -> None:
        """Ends the session, and returns once its processes have released their devices."""
