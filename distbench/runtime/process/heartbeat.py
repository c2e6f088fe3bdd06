"""A job's progress, in shared memory: a beat wakes nobody, so it does not disturb timing."""

import time
from multiprocessing.sharedctypes import RawArray, RawValue
from typing import Any

from distbench.core.failures import Failure, FailureKind, Phase
from distbench.runtime.protocol import SETUP_SECONDS


class Heartbeat:
    def __init__(self, worker: int | None = None) -> None:
        """`worker` is None for a job of one process."""
        self.worker = worker
        self._beats: Any = RawValue("q")
        self._phase: Any = RawArray("c", 64)
        self._step: Any = RawValue("q")
        self._allowance: Any = RawValue("d")
        self._deadline: Any = RawValue("d")
        self.enter(Phase.START_UP)

    def enter(self, phase: Phase, allowance: float = SETUP_SECONDS) -> None:
        self._phase.value = phase.encode()
        self.beat(allowance, step=0)

    def beat(self, allowance: float, step: int | None = None) -> None:
        """Promise the next beat within `allowance` seconds."""
        if step is not None:
            self._step.value = step
        self._beats.value += 1
        self._allowance.value = allowance
        self._deadline.value = time.monotonic() + allowance

    @property
    def allowance(self) -> float:
        return float(self._allowance.value)

    @property
    def beats(self) -> int:
        return int(self._beats.value)

    def overdue(self, since: float) -> bool:
        """The allowance counts from `since` at the earliest."""
        return bool(time.monotonic() > max(self._deadline.value, since + self.allowance))

    def failure(self, kind: FailureKind, reason: str, detail: str = "") -> Failure:
        return Failure(kind, self._phase.value.decode(), self._step.value or None, reason, detail, self.worker)
