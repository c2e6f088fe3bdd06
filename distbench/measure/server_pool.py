"""The servers of a sweep. Each stack is installed when it is first needed, or ahead of that, and few run at once."""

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

# Enough for the stack that is being measured, the one before it and the one after. Each holds a framework in memory.
_MAX_RUNNING = 3


class ServerPool:
    """Provides a server for each stack by name, with the workloads' `requirements` installed."""

    def __init__(
        self,
        finder: Finder,
        requirements: tuple[str, ...],
        log: Path,
        progress: Progress,
        make_server: Callable[[Installed, Path], StackServer] = StackServer,
    ) -> None:
        self._make_server = make_server
        self._finder, self._requirements, self._log, self._progress = finder, requirements, log, progress
        self._servers: dict[str, Future[StackServer]] = {}
        """Ordered from the least to the most recently requested."""
        self._created: list[StackServer] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def prepare(self, name: str) -> Future[StackServer]:
        """Installs the stack and starts its server in the background. Suspends the least recently used servers."""
        with self._lock:
            known = self._servers.pop(name, None)
            future = self._servers[name] = known or in_background(lambda: self._start(name))
            idle = list(self._servers.values())[:-_MAX_RUNNING]
        for each in idle:
            with contextlib.suppress(StackError):
                each.result().suspend()
        return future

    def get(self, name: str) -> StackServer:
        """Returns the stack's server once it is ready. Raises `StackError` if the stack does not install or import."""
        return self.prepare(name).result()

    def wait(self) -> None:
        """Waits until no stack is installing or starting in the background, so that timing has the machine alone."""
        for each in self._servers.values():
            each.exception()

    def close(self) -> None:
        for server in self._created:
            server.close()

    def install(self, name: str) -> Installed:
        """Installs the stack, without starting its server."""
        stack = self._finder.find(name)
        return install(stack, self._finder.lock(stack), self._requirements, self._progress.say)

    def _start(self, name: str) -> StackServer:
        installed = self.install(name)
        if note := installed.note():
            self._progress.say(note)
        server = self._make_server(installed, self._log)
        self._created.append(server)
        server.start()
        return server
