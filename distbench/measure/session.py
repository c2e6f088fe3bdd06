"""The host's handle on one training's processes, wherever they run."""

import abc
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from distbench.core.errors import DistbenchError
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import Result
from distbench.system.paths import builtin_dir

# A scheduler or a shutdown signals one process after another. If this one is next, the training's death is no verdict.
GRACE_SECONDS = 2


class Stopped(DistbenchError):
    """The worker was closed under a job, as after Ctrl-C. That is no result."""


class Session(abc.ABC):
    """A process of a stack, or one for each worker of a cluster. It ends with its first failure."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def run(self, job: Job[Result]) -> Reply[Result]:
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
        """Returns once its processes have given back their devices."""
