"""The host's handle on a stack's server process."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from packaging.version import Version

from distbench.core.errors import DiskFull, StackError
from distbench.core.executed_code import ExecutedCode
from distbench.core.failures import Failure, FailureKind, OutsideCause, Signal, describe_exit
from distbench.core.schema import StackInfo
from distbench.core.stack_names import JAX
from distbench.core.strategies import SINGLE
from distbench.measure.session import GRACE_SECONDS, Session, Stopped
from distbench.runtime.process.across_pythons import send_connection
from distbench.runtime.protocol import SETUP_SECONDS, Hello, Job, Reply
from distbench.runtime.tasks import Result
from distbench.stacks.bridge import bridge
from distbench.stacks.install import Installed
from distbench.store.scrub import scrub
from distbench.system.cache import cache_dir
from distbench.system.files import require_room
from distbench.system.processes import end_session
from distbench.system.sharing import shared_turn

_EXIT_SECONDS = 10

_Process = subprocess.Popen[bytes]
_Running = tuple[_Process | None, Connection, StackInfo]


def new_log() -> Path:
    """A path for this command's log, in the cache folder."""
    folder = cache_dir() / "logs"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"


def start_in_stack(installed: Installed, log: Path, module: str, *arguments: str) -> tuple[_Process, Connection]:
    """Runs a module of `distbench.runtime.process` in the stack, and returns its process and the connection to it."""
    ours, theirs = multiprocessing.Pipe()
    with theirs, log.open("a") as output:
        print(f"== starting {installed.stack.name}", file=output, flush=True)
        process = subprocess.Popen(
            [installed.python, "-P", "-m", f"distbench.runtime.process.{module}", str(theirs.fileno()), *arguments],
            pass_fds=[theirs.fileno()],
            env=installed.environment(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must reach the host alone, or it would be recorded as a crash
        )
    return process, ours


class LocalSession(Session):
    """A session whose process runs on this machine."""

    def __init__(self, server: "StackServer", connection: Connection) -> None:
        self._server = server
        self._connection = connection
        self._interrupted = False

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def send(self, job: Job[Any] | None) -> None:
        with contextlib.suppress(OSError):  # `receive` will report the broken connection
            self._connection.send(job)

    def interrupt(self) -> None:
        """Ends the running job, so that a `receive` that waits in another thread raises `Stopped`."""
        self._interrupted = True
        self.send(None)

    def receive(self, job: Job[Result]) -> Reply[Result]:
        """Waits for the job's reply. A failure ends the session, and is returned with local paths scrubbed from it.

        A failure that says nothing about the stack is raised instead: `Stopped` if measuring was stopped, and
        `DiskFull` if a disk is full.
        """
        try:
            reply: Reply[Result] = self._connection.recv()
        except (EOFError, ConnectionError):
            reason = describe_exit(-signal.SIGKILL)
            reply = Reply(failure=Failure(FailureKind.CRASHED, job.task.name, None, reason, signal=Signal.KILL))
        self._server.read |= {path: stamp for path, stamp in reply.read.items() if path not in self._server.read}
        if not reply.failure:
            return reply
        self.close()
        if reply.failure.was_killed and not (self._server.closed or self._interrupted):
            time.sleep(GRACE_SECONDS)
        if self._server.closed or self._interrupted:
            raise Stopped("the measuring was stopped")
        require_room(Path(tempfile.gettempdir()), self._server.log.parent)
        if OutsideCause.DISK_FULL in reply.failure.outside_causes:
            raise DiskFull(f"{tempfile.gettempdir()} or another folder that {job.workload or job.file.name} writes to")
        folders = [job.file.parent, job.scratch, bridge(), Path.cwd(), Path.home(), self._server.installed.python_home]
        folders += [self._server.installed.folder, cache_dir(), Path(tempfile.gettempdir())]
        return replace(reply, failure=scrub(reply.failure, [each for each in folders if each.is_absolute()]))

    def close(self) -> None:
        if not self.closed:
            with self._connection, contextlib.suppress(EOFError, ConnectionError):
                self.send(None)
                while self._connection.poll(_EXIT_SECONDS):
                    self._connection.recv()


class StackServer:
    """A stack's server: the process that imports the framework once, and starts a session's process on request.

    It is started on first use, and again if it has died. All its output goes to `log`. Threads may share it, as long as
    each uses its own sessions.
    """

    spans_nodes = False
    """Whether sessions also run on other nodes. Their capacity is unknown, so only one training may run at a time."""

    def __init__(self, installed: Installed, log: Path) -> None:
        self.installed = installed
        self.log = log
        self.closed = False
        self.read: dict[str, str] = {}
        """The files that the user's workloads have read, each with its stamp at the time."""
        self.on_import: ExecutedCode | None = None
        """What importing Keras has executed of it, once the server has started."""
        self._running: _Running | None = None
        self._importing: _Process | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    @property
    def info(self) -> StackInfo:
        """The stack's versions and packages. Reading it starts the server, if that is not running."""
        with self._lock:
            return self._ensure_started()[2]

    def start(self) -> None:
        with shared_turn(), self._lock:
            self._ensure_started()

    def session(self, strategy: str = SINGLE) -> Session:
        """Opens a session for jobs of this strategy. On a cluster, the strategy decides on which nodes it runs."""
        return self.local_session()

    def local_session(self) -> LocalSession:
        with self._lock:
            _, connection, info = self._ensure_started()
            ours, theirs = multiprocessing.Pipe()
            with theirs, contextlib.suppress(ConnectionError):  # the session's first job will report the failure
                send_connection(connection, theirs, info.python)
            return LocalSession(self, ours)

    def run(self, job: Job[Result]) -> Reply[Result]:
        """Runs one job in a session of its own."""
        with self.session(job.strategy) as session:
            return session.run(job)

    def close(self) -> None:
        """Stops the server for good. Jobs that are running or come later raise `Stopped`."""
        self.closed = True
        if self._importing:  # another thread is starting the server, and holds the lock until the import ends
            self._importing.kill()
        self.suspend()

    def suspend(self) -> None:
        """Stops the server's process to free its memory. The next use starts it again."""
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._running:
            process, connection, _ = self._running
            self._running = None
            connection.close()  # the server then ends its sessions and itself
            if process:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_EXIT_SECONDS)
                end_session(process)

    def _ensure_started(self) -> _Running:
        if self.closed:
            raise Stopped("the measuring was stopped")
        if self._running and self._running[0] and self._running[0].poll() is not None:
            self._stop()
        if self._running is None:
            process, ours = self._launch()
            self._importing = process
            try:
                self._running = process, ours, self._handshake(process, ours)
            except BaseException:
                ours.close()
                if process:
                    process.kill()
                    process.wait()
                raise
            finally:
                self._importing = None
        return self._running

    def _launch(self) -> tuple[_Process | None, Connection]:
        """Starts the server. Returns its process, unless that is the child of another, and the connection to it."""
        return start_in_stack(self.installed, self.log, "server")

    def _handshake(self, process: _Process | None, connection: Connection) -> StackInfo:
        """Waits for the server to import the framework, and checks that it found the stack's versions."""
        stack = self.installed.stack
        try:
            arrived = connection.poll(SETUP_SECONDS)
            hello = connection.recv() if arrived else Hello(error=f"no answer in {SETUP_SECONDS:.0f} s")
        except (EOFError, ConnectionError):
            hello = Hello(error=describe_exit(process.wait()) if process else "its process ended")
        if hello.error:
            require_room(self.log.parent)
            raise StackError(f"{stack.name} is installed but does not import: {hello.error}. See {self.log}")
        versions = (stack.keras, hello.keras), (stack.framework, hello.framework)
        if any(wanted and Version(wanted) != Version(found) for wanted, found in versions):
            raise StackError(
                f"{stack.name} should have Keras {stack.keras or hello.keras} and {self.installed.backend.title} "
                f"{stack.framework or hello.framework}, but it imports {hello.keras} and {hello.framework}; "
                "run `distbench clean` to install it again"
            )
        self.on_import = hello.executed
        keras, framework = (wanted or found for wanted, found in versions)
        tensorflow, jax = ("", framework) if stack.backend == JAX else (framework, "")
        commits = stack.commit, self.installed.framework_commit()
        return StackInfo(stack.name, keras, tensorflow, hello.python, self.installed.packages(), *commits, jax=jax)
