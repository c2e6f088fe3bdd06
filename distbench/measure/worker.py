"""The host's handle on a stack's server process."""

import abc
import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import psutil
from packaging.version import Version

from distbench.errors import DiskFull, DistbenchError, StackError
from distbench.files import builtin_dir, cache_dir, require_room
from distbench.measure.causes import found_disk_full, was_killed
from distbench.records.schema import Failure, StackInfo
from distbench.records.scrub import scrub
from distbench.sharing import busy
from distbench.stacks.install import Installed, bridge
from distbench.strategies import SINGLE
from distbench.train.failures import describe_exit
from distbench.train.protocol import SETUP_SECONDS, Hello, Job, Reply

_EXIT_SECONDS = 10

# A scheduler or a shutdown signals one process after another. If this one is next, the training's death is no verdict.
GRACE_SECONDS = 2


def end_session(leader: subprocess.Popen[Any]) -> None:
    """Ends a process that was started in a new session, and whatever it has left in that session."""
    leader.kill()
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader.pid:
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver cannot die
        leader.wait(_EXIT_SECONDS)


def new_log() -> Path:
    folder = cache_dir() / "logs"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"


class Stopped(DistbenchError):
    """The worker was closed under a job, as after Ctrl-C. That is no result."""


class Session(abc.ABC):
    """A process of a stack, or one for each worker of a cluster. It ends with its first failure."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def run(self, job: Job) -> Reply:
        self.send(replace(job, watch_reading=not job.file.is_relative_to(builtin_dir())))
        return self.receive(job)

    @property
    @abc.abstractmethod
    def closed(self) -> bool: ...

    @abc.abstractmethod
    def send(self, job: Job) -> None: ...

    @abc.abstractmethod
    def receive(self, job: Job) -> Reply: ...

    @abc.abstractmethod
    def close(self) -> None:
        """Returns once its processes have given back their devices."""


class LocalSession(Session):
    def __init__(self, worker: "Worker", connection: Connection) -> None:
        self._worker = worker
        self._connection = connection
        self._interrupted = False

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def send(self, job: Job | None) -> None:
        with contextlib.suppress(OSError):  # receiving will show it
            self._connection.send(job)

    def interrupt(self) -> None:
        """Makes `receive` raise Stopped in another thread."""
        self._interrupted = True
        self.send(None)

    def receive(self, job: Job) -> Reply:
        try:
            reply: Reply = self._connection.recv()
        except (EOFError, ConnectionError):
            reply = Reply(failure=Failure("crashed", job.task, None, describe_exit(-signal.SIGKILL)))
        self._worker.read |= {path: stamp for path, stamp in reply.read.items() if path not in self._worker.read}
        if not reply.failure:
            return reply
        self.close()
        if was_killed(reply.failure) and not (self._worker.closed or self._interrupted):
            time.sleep(GRACE_SECONDS)
        if self._worker.closed or self._interrupted:
            raise Stopped("the measuring was stopped")
        require_room(Path(tempfile.gettempdir()), self._worker.log.parent)
        if found_disk_full(reply.failure):
            raise DiskFull(f"{tempfile.gettempdir()} or another folder that {job.workload or job.file.name} writes to")
        folders = [job.file.parent, job.scratch, bridge(), Path.cwd(), Path.home(), Path(sys.base_prefix)]
        folders += [self._worker.installed.folder, cache_dir(), Path(tempfile.gettempdir())]
        return replace(reply, failure=scrub(reply.failure, [each for each in folders if each.is_absolute()]))

    def close(self) -> None:
        if not self.closed:
            with self._connection, contextlib.suppress(EOFError, ConnectionError):
                self.send(None)
                while self._connection.poll(_EXIT_SECONDS):
                    self._connection.recv()


class Worker:
    """Starts on first use, and again after its server has died. All that it prints goes to `log`.

    Threads may share it, each with sessions of its own.
    """

    spans_nodes = False
    """Then only one training may run at a time, since nothing is known of the other nodes' room."""

    def __init__(self, installed: Installed, log: Path) -> None:
        self.installed = installed
        self.log = log
        self.closed = False
        self.read: dict[str, str] = {}
        """The files that the user's workloads have read, each with its stamp at the time."""
        self._server: tuple[subprocess.Popen[bytes], Connection, StackInfo] | None = None
        self._importing: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    @property
    def info(self) -> StackInfo:
        with self._lock:
            return self._started()[2]

    def start(self) -> None:
        with busy(), self._lock:
            self._started()

    def session(self, strategy: str = SINGLE) -> Session:
        """On a cluster, the strategy decides on which nodes."""
        return self.local_session()

    def local_session(self) -> LocalSession:
        with self._lock:
            process, connection, _ = self._started()
            ours, theirs = multiprocessing.Pipe()
            with theirs, contextlib.suppress(ConnectionError):  # its first job will show it
                reduction.send_handle(connection, theirs.fileno(), process.pid)
            return LocalSession(self, ours)

    def run(self, job: Job) -> Reply:
        """In a process of its own."""
        with self.session(job.strategy) as session:
            return session.run(job)

    def close(self) -> None:
        self.closed = True
        if self._importing:  # in another thread, which holds the lock
            self._importing.kill()
        self.rest()

    def rest(self) -> None:
        """Gives back its memory until the next use."""
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._server:
            process, connection, _ = self._server
            self._server = None
            connection.close()  # the server then ends its sessions and itself
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            end_session(process)

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection, StackInfo]:
        if self.closed:
            raise Stopped("the measuring was stopped")
        if self._server and self._server[0].poll() is not None:
            self._stop()
        if self._server is None:
            ours, theirs = multiprocessing.Pipe()
            with theirs, self.log.open("a") as log:
                print(f"== starting {self.installed.stack.name}", file=log, flush=True)
                process = subprocess.Popen(
                    [self.installed.python, "-P", "-m", "distbench.train.server", str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    env=self.installed.environment(os.environ),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C must reach the host alone, or it would be recorded as a crash
                )
            self._importing = process
            try:
                self._server = process, ours, self._greet(process, ours)
            except BaseException:
                ours.close()
                process.kill()
                process.wait()
                raise
            finally:
                self._importing = None
        return self._server

    def _greet(self, process: subprocess.Popen[bytes], connection: Connection) -> StackInfo:
        stack = self.installed.stack
        try:
            arrived = connection.poll(SETUP_SECONDS)
            hello = connection.recv() if arrived else Hello(error=f"no answer in {SETUP_SECONDS:.0f} s")
        except (EOFError, ConnectionError):
            hello = Hello(error=describe_exit(process.wait()))
        if hello.error:
            require_room(self.log.parent)
            raise StackError(f"{stack.name} is installed but does not import: {hello.error}. See {self.log}")
        versions = (stack.keras, hello.keras), (stack.tensorflow, hello.tensorflow)
        if any(wanted and Version(wanted) != Version(found) for wanted, found in versions):
            raise StackError(
                f"{stack.name} should have Keras {stack.keras or hello.keras} and TensorFlow "
                f"{stack.tensorflow or hello.tensorflow}, but it imports {hello.keras} and {hello.tensorflow}; "
                "run `distbench clean` to install it again"
            )
        keras, tensorflow = (wanted or found for wanted, found in versions)
        commits = stack.commit, self.installed.tensorflow_commit()
        return StackInfo(stack.name, keras, tensorflow, hello.python, self.installed.packages(), *commits)
