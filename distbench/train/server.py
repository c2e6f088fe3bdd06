"""A stack's server: imports TensorFlow once, runs no operation, and starts a watched process for each job.

A job needs its own process, because devices are set once and a second MirroredStrategy fails in the same one.
"""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from distbench.records.schema import Devices
from distbench.train.failures import describe_exception, describe_exit
from distbench.train.heartbeat import Heartbeat
from distbench.train.protocol import Hello, Job, Reply

_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.5

# System libraries on macOS are not safe to use after a fork.
_PROCESSES: Any = multiprocessing.get_context("fork" if _LINUX else "spawn")


def serve(host: Connection) -> None:
    try:
        import keras
        import tensorflow as tf

        import distbench.train.tasks  # noqa: F401  (so that no job has to)
    except Exception as error:
        traceback.print_exc()
        host.send(Hello(error=describe_exception(error)))
        return
    host.send(Hello(keras.__version__, tf.__version__, platform.python_version()))
    with contextlib.suppress(EOFError, ConnectionError):  # the host has finished, or was killed
        while True:
            host.send(_supervise(host.recv(), host))


def _supervise(job: Job, host: Connection) -> Reply:
    print(f"== {time.strftime('%X')} {job.task}: {job.workload or job.file.name}/{job.strategy}", flush=True)
    heartbeat = Heartbeat()
    inbox, outbox = _PROCESSES.Pipe(duplex=False)
    with inbox, tempfile.NamedTemporaryFile("r", errors="replace") as stacks:
        child = _PROCESSES.Process(target=_work, args=(job, heartbeat, outbox, stacks.name))
        child.start()
        outbox.close()
        devices = None
        try:
            while child.is_alive() or inbox.poll():
                ready = wait([inbox, host], _POLL_SECONDS)
                if host in ready:
                    raise EOFError
                if inbox in ready:
                    try:
                        message = inbox.recv()
                    except (EOFError, OSError):
                        break
                    if not isinstance(message, Devices):
                        return Reply(message.value, message.failure, devices)
                    devices = message
                elif heartbeat.overdue():
                    reason = f"no progress for {heartbeat.allowance:.0f} s"
                    os.kill(child.pid, signal.SIGUSR1)
                    time.sleep(_POLL_SECONDS)  # for the stacks to be written
                    return Reply(None, heartbeat.failure("hung", reason, stacks.read()), devices)
            child.join(5)
            reason = describe_exit(child.exitcode)
            return Reply(None, heartbeat.failure("crashed", reason, stacks.read()), devices)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            child.join()


def _work(job: Job, heartbeat: Heartbeat, outbox: Connection, stacks_path: str) -> None:
    os.setpgid(0, 0)  # so that whatever the workload starts ends with it
    if _LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        with contextlib.suppress(OSError):  # when memory runs out, let the kernel take this job alone
            Path("/proc/self/oom_score_adj").write_text("1000")
    stacks = os.open(stacks_path, os.O_WRONLY)
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR1, stacks)

    from distbench.train import tasks

    try:
        reply = Reply(tasks.perform(job, heartbeat, outbox.send))
    except BaseException as error:  # a workload may also call sys.exit()
        traceback.print_exc()
        reply = Reply(failure=heartbeat.failure("crashed", describe_exception(error), traceback.format_exc()))
    sys.stdout.flush()
    sys.stderr.flush()
    outbox.send(reply)
    os._exit(0)  # TensorFlow's threads can block an orderly exit


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)
