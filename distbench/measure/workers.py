"""The workers of a sweep: installed when first needed, or ahead of that, and only a few alive at once."""

import contextlib
from concurrent.futures import Future
from pathlib import Path

from distbench.errors import StackError
from distbench.measure.progress import Progress
from distbench.measure.threads import in_background
from distbench.measure.worker import Worker
from distbench.stacks.finder import Finder
from distbench.stacks.install import install

# The stack that is measured, the one before it and the one after. Each holds TensorFlow in memory.
_MOST_ALIVE = 3


class Workers:
    def __init__(self, finder: Finder, extra: tuple[str, ...], log: Path, progress: Progress) -> None:
        self._finder, self._extra, self._log, self._progress = finder, extra, log, progress
        self._workers: dict[str, Future[Worker]] = {}
        """The last is the one that was asked for last."""
        self._made: list[Worker] = []

    def prepare(self, name: str) -> None:
        """Installs and imports it in the background."""
        known = name in self._workers
        self._workers[name] = self._workers.pop(name) if known else in_background(lambda: self._start(name))
        for each in list(self._workers.values())[:-_MOST_ALIVE]:
            with contextlib.suppress(StackError):
                each.result().rest()

    def get(self, name: str) -> Worker:
        self.prepare(name)
        return self._workers[name].result()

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
        worker = Worker(installed, self._log)
        self._made.append(worker)
        worker.start()
        return worker
