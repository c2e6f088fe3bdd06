"""The workers of a sweep: installed when first needed, or ahead of that, and only a few alive at once."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Self

from distbench.errors import StackError
from distbench.measure.progress import Progress
from distbench.measure.threads import in_background
from distbench.measure.worker import Worker
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed, install

# The stack that is measured, the one before it and the one after. Each holds TensorFlow in memory.
_MOST_ALIVE = 3


class Workers:
    def __init__(
        self,
        finder: Finder,
        extra: tuple[str, ...],
        log: Path,
        progress: Progress,
        make: Callable[[Installed, Path], Worker] = Worker,
    ) -> None:
        self._make = make
        self._finder, self._extra, self._log, self._progress = finder, extra, log, progress
        self._workers: dict[str, Future[Worker]] = {}
        """The last is the one that was asked for last."""
        self._made: list[Worker] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def prepare(self, name: str) -> Future[Worker]:
        """Installs and imports it in the background."""
        with self._lock:
            known = self._workers.pop(name, None)
            wanted = self._workers[name] = known or in_background(lambda: self._start(name))
            idle = list(self._workers.values())[:-_MOST_ALIVE]
        for each in idle:
            with contextlib.suppress(StackError):
                each.result().rest()
        return wanted

    def get(self, name: str) -> Worker:
        return self.prepare(name).result()

    def wait(self) -> None:
        """Until nothing runs in the background, so that timing has the machine alone."""
        for each in self._workers.values():
            each.exception()

    def close(self) -> None:
        for worker in self._made:
            worker.close()

    def _start(self, name: str) -> Worker:
        stack = self._finder.find(name)
        installed = install(stack, self._finder.lock(stack), self._extra, self._progress.say)
        if note := installed.note():
            self._progress.say(note)
        worker = self._make(installed, self._log)
        self._made.append(worker)
        worker.start()
        return worker
