"""The workers of a sweep: installed when first needed, or ahead of that, and only a few alive at once."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Self

from distbench.core.errors import StackError
from distbench.measure.progress import Progress
from distbench.measure.server import StackServer
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed, install
from distbench.system.threads import in_background

# The stack that is measured, the one before it and the one after. Each holds TensorFlow in memory.
_MOST_ALIVE = 3


class ServerPool:
    def __init__(
        self,
        finder: Finder,
        extra: tuple[str, ...],
        log: Path,
        progress: Progress,
        make: Callable[[Installed, Path], StackServer] = StackServer,
    ) -> None:
        self._make = make
        self._finder, self._extra, self._log, self._progress = finder, extra, log, progress
        self._servers: dict[str, Future[StackServer]] = {}
        """The last is the one that was asked for last."""
        self._made: list[StackServer] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def prepare(self, name: str) -> Future[StackServer]:
        """Installs and imports it in the background."""
        with self._lock:
            known = self._servers.pop(name, None)
            wanted = self._servers[name] = known or in_background(lambda: self._start(name))
            idle = list(self._servers.values())[:-_MOST_ALIVE]
        for each in idle:
            with contextlib.suppress(StackError):
                each.result().rest()
        return wanted

    def get(self, name: str) -> StackServer:
        return self.prepare(name).result()

    def wait(self) -> None:
        """Until nothing runs in the background, so that timing has the machine alone."""
        for each in self._servers.values():
            each.exception()

    def close(self) -> None:
        for server in self._made:
            server.close()

    def _start(self, name: str) -> StackServer:
        stack = self._finder.find(name)
        installed = install(stack, self._finder.lock(stack), self._extra, self._progress.say)
        if note := installed.note():
            self._progress.say(note)
        server = self._make(installed, self._log)
        self._made.append(server)
        server.start()
        return server
