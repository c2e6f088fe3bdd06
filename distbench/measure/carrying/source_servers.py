"""Servers that run a commit of Keras straight from its source, with no wheel built and no framework imported again."""

import contextlib
import multiprocessing
import subprocess
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from distbench.core.schema import StackInfo
from distbench.core.stack_names import KERAS, Stack
from distbench.measure.server import StackServer, start_in_stack
from distbench.runtime.process.across_pythons import send_connection
from distbench.stacks.install import Installed
from distbench.stacks.keras_source import Checkout, KerasSource
from distbench.system.processes import end_session
from distbench.system.scratch import scratch_folder


class SourceServers:
    """Provides a server for one commit at a time, with the Python and the other packages of an installed stack."""

    def __init__(self, base: Installed, python: str, log: Path) -> None:
        self._base, self._python, self._log = base, python, log
        self._cleanup = contextlib.ExitStack()
        self._checkout = Checkout(self._cleanup.enter_context(scratch_folder()))
        self._parent: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._current: StackServer | None = None

    def server(self, stack: Stack, repository: Path, source: KerasSource) -> StackServer:
        """Ends the previous commit's server, and returns this one's, which is not started yet."""
        if self._current:
            self._current.close()
        self._checkout.move_to(repository, source)
        self._current = _SourceServer(replace(self._base, stack=stack), self._log, self)
        return self._current

    def fork(self) -> Connection:
        """Starts a server on the source that is checked out, and returns the connection to it."""
        if self._parent is None or self._parent[0].poll() is not None:
            self._end_parent()
            self._parent = start_in_stack(self._base, self._log, "source_server", str(self._checkout.folder))
        ours, theirs = multiprocessing.Pipe()
        with theirs, contextlib.suppress(ConnectionError):  # waiting for the server's greeting will report the failure
            send_connection(self._parent[1], theirs, self._python)
        return ours

    def close(self) -> None:
        if self._current:
            self._current.close()
        self._end_parent()
        self._cleanup.close()

    def _end_parent(self) -> None:
        if self._parent:
            self._parent[1].close()
            end_session(self._parent[0])


class _SourceServer(StackServer):
    def __init__(self, installed: Installed, log: Path, servers: SourceServers) -> None:
        super().__init__(installed, log)
        self._servers = servers

    def _launch(self) -> tuple[None, Connection]:
        return None, self._servers.fork()

    def _handshake(self, process: subprocess.Popen[bytes] | None, connection: Connection) -> StackInfo:
        info = super()._handshake(process, connection)
        return replace(info, packages=info.packages | {KERAS: info.keras})
