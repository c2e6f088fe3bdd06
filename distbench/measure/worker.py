"""The host's handle on a stack's server process."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import psutil
from packaging.version import Version

from distbench.errors import StackError
from distbench.files import cache_dir
from distbench.records.schema import Failure, StackInfo
from distbench.records.scrub import scrub
from distbench.stacks.install import Installed, bridge
from distbench.train.failures import describe_exit
from distbench.train.protocol import SETUP_SECONDS, Hello, Job, Reply

_EXIT_SECONDS = 10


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


class Worker:
    """Starts on first use, and again after its server has died. All that it prints goes to `log`."""

    def __init__(self, installed: Installed, log: Path) -> None:
        self.installed = installed
        self.log = log
        self._server: tuple[subprocess.Popen[bytes], Connection, StackInfo] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    @property
    def info(self) -> StackInfo:
        return self._started()[2]

    def run(self, job: Job) -> Reply:
        process, connection, _ = self._started()
        try:
            connection.send(job)
            reply: Reply = connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            reply = Reply(failure=Failure("crashed", job.task, None, describe_exit(process.returncode)))
        if reply.failure:
            folders = [job.file.parent, job.scratch, bridge(), Path.cwd(), Path.home(), Path(sys.base_prefix)]
            folders += [self.installed.folder, cache_dir(), Path(tempfile.gettempdir())]
            reply = replace(reply, failure=scrub(reply.failure, [each for each in folders if each.is_absolute()]))
        return reply

    def close(self) -> None:
        if self._server:
            process, connection, _ = self._server
            self._server = None
            connection.close()  # the server then ends its job and itself
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            end_session(process)

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection, StackInfo]:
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
            try:
                self._server = process, ours, self._greet(process, ours)
            except BaseException:
                ours.close()
                process.kill()
                process.wait()
                raise
        return self._server

    def _greet(self, process: subprocess.Popen[bytes], connection: Connection) -> StackInfo:
        stack = self.installed.stack
        try:
            arrived = connection.poll(SETUP_SECONDS)
            hello = connection.recv() if arrived else Hello(error=f"no answer in {SETUP_SECONDS:.0f} s")
        except (EOFError, ConnectionError):
            hello = Hello(error=describe_exit(process.wait()))
        if hello.error:
            raise StackError(f"{stack.name} is installed but does not import: {hello.error}. See {self.log}")
        if (Version(hello.keras), Version(hello.tensorflow)) != (
            Version(stack.keras),
            Version(stack.tensorflow),
        ):
            raise StackError(
                f"{stack.name} should have Keras {stack.keras} and TensorFlow {stack.tensorflow}, but it imports "
                f"{hello.keras} and {hello.tensorflow}; run `distbench clean` to install it again"
            )
        return StackInfo(stack.name, stack.keras, stack.tensorflow, hello.python, self.installed.packages())
