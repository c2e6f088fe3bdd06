"""The callback that tells the watchdog of every step."""

import time
from typing import Any

import keras

from distbench.runtime.process.heartbeat import Heartbeat


class HeartbeatCallback(keras.callbacks.Callback):
    """Beats at the start and the end of every training and test step.

    The first step of each kind includes tracing, so it may take `setup_seconds`. A later one may take `stall_seconds`
    plus twice the longest first step, since a batch of a new shape is traced again, which takes about as long.
    """

    def __init__(self, heartbeat: Heartbeat, stall_seconds: float, setup_seconds: float) -> None:
        super().__init__()
        self._heartbeat = heartbeat
        self._stall_seconds = stall_seconds
        self._setup_seconds = setup_seconds
        self._first_step_seconds: dict[str, float] = {}
        self._began = 0.0
        self._step = 0

    def _begin(self, kind: str) -> None:
        self._began = time.monotonic()
        traced = kind in self._first_step_seconds
        self._heartbeat.beat(self._allowance() if traced else self._setup_seconds, self._step)

    def _end(self, kind: str) -> None:
        self._first_step_seconds.setdefault(kind, time.monotonic() - self._began)
        self._heartbeat.beat(self._allowance())

    def _allowance(self) -> float:
        return self._stall_seconds + 2 * max(self._first_step_seconds.values())

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._step += 1
        self._begin("train")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end("train")

    def on_test_begin(self, logs: Any = None) -> None:
        self._begin("test")

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin("test")

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self._end("test")
