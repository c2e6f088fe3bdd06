"""Runs a session's jobs, in a process for each worker, and turns an exception, a death or a stall into a failure."""

import contextlib
import faulthandler
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any, cast

from distbench.backends import active_backend, active_framework
from distbench.core.errors import Skip
from distbench.core.failures import (
    Failure,
    FailureKind,
    Phase,
    Signal,
    describe_exception,
    describe_exit,
    exit_signal,
    outside_causes,
    without_values,
)
from distbench.core.schema import Devices
from distbench.core.strategies import MULTIWORKER, parse_strategy
from distbench.runtime.fidelity.peers import combine
from distbench.runtime.process import children
from distbench.runtime.process.file_access import Stamps, watch_reading
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.runtime.process.loopback import Cluster, local_cluster
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import TimeSteps
from distbench.system.paths import PACKAGE

_POLL_SECONDS = 0.5
_EXIT_SECONDS = 5

# If the watchdog itself has not run for this long, the whole job was suspended, as by a scheduler. That is no hang.
_SUSPENDED_SECONDS = 3


@dataclass
class _Worker:
    process: Any
    heartbeat: Heartbeat
    inbox: Connection
    stacks: IO[str]
    devices: Devices | None = None
    reply: Reply[Any] | None = None
    died: bool = False

    def give(self, job: Job[Any]) -> None:
        self.reply = None
        self.heartbeat.enter(Phase.START_UP)
        with contextlib.suppress(ConnectionError):  # reading will show that it has died
            self.inbox.send(job)

    def read(self) -> None:
        while not (self.reply or self.died):
            if not self.inbox.poll():
                self.died = not self.process.is_alive()  # a child of its own may hold the pipe open
                return
            try:
                message = self.inbox.recv()
            except (EOFError, OSError):
                self.died = True
                return
            if isinstance(message, Devices):
                self.devices = message
            else:
                self.reply = message

    @property
    def failure(self) -> Failure | None:
        return self.reply.failure if self.reply else None


def supervise(host: Connection) -> None:
    """Until a job fails, or the host sends None or goes. Closing `host` tells it that every process has ended."""
    children.die_with_parent()
    children.adopt_orphans()
    with host, contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as ending:
        ending.callback(children.end_orphans)
        workers: list[_Worker] = []
        while job := host.recv():
            if not isinstance(job.task, TimeSteps):
                print(
                    f"== {time.strftime('%X')} {job.task.name}: {job.workload or job.file.name}/{job.strategy}",
                    flush=True,
                )
            workers = workers or _start_workers(job, ending)
            for each in workers:
                each.give(job)
            failure = _watch(workers, host)
            value = None if failure else combine([each.reply.value for each in workers if each.reply])
            read = {path: stamp for each in workers if each.reply for path, stamp in each.reply.read.items()}
            host.send(Reply(value, failure, workers[0].devices, read))
            if failure:
                break


def _start_workers(job: Job[Any], ending: contextlib.ExitStack) -> list[_Worker]:
    if job.slot:
        return [ending.enter_context(_started(Cluster(job.slot.addresses), job.slot.worker))]
    strategy = parse_strategy(job.strategy)
    cluster = ending.enter_context(local_cluster(strategy.workers)) if strategy.kind == MULTIWORKER else None
    return [ending.enter_context(_started(cluster, index)) for index in range(strategy.workers)]


@contextlib.contextmanager
def _started(cluster: Cluster | None, index: int) -> Iterator[_Worker]:
    heartbeat = Heartbeat(index if cluster else None)
    inbox, outbox = children.CONTEXT.Pipe()
    with (
        inbox,
        tempfile.NamedTemporaryFile("r", errors="replace") as stacks,
        children.running(_work, cluster, heartbeat, outbox, stacks.name) as process,
    ):
        outbox.close()
        yield _Worker(process, heartbeat, inbox, stacks)


def _watch(workers: list[_Worker], host: Connection) -> Failure | None:
    resumed, looked = 0.0, time.monotonic()
    while busy := [each for each in workers if not each.reply]:
        if host in wait([host, *(each.inbox for each in busy)], _POLL_SECONDS):
            raise EOFError
        for each in busy:
            each.read()
        if any(each.died or each.failure for each in busy):
            return _first_cause(workers, next(each for each in busy if each.died or each.failure))
        now = time.monotonic()
        resumed, looked = now if now - looked > _SUSPENDED_SECONDS else resumed, now
        if overdue := [each for each in busy if not each.reply and each.heartbeat.overdue(resumed)]:
            return _hang(workers, f"no progress for {overdue[0].heartbeat.allowance:.0f} s")
    return None


def _first_cause(workers: list[_Worker], noticed: _Worker) -> Failure | None:
    """A dead or stopped worker makes the others fail too, and they may be quicker to say so."""
    if len(workers) > 1 and not noticed.died:
        time.sleep(_POLL_SECONDS)
        for each in workers:
            each.read()
    if any(children.is_stopped(each.process.pid) for each in workers):
        return _hang(workers, "the other workers gave up waiting")
    dead = [each for each in workers if each.died]
    for each in dead:
        each.process.join(_EXIT_SECONDS)
    # TensorFlow aborts a worker that has lost another.
    if culprit := min(dead, key=lambda each: each.process.exitcode == -signal.SIGABRT, default=None):
        exit_code = culprit.process.exitcode
        failure = culprit.heartbeat.failure(FailureKind.CRASHED, describe_exit(exit_code), culprit.stacks.read())
        return replace(failure, signal=exit_signal(exit_code))
    return noticed.failure


def _hang(workers: list[_Worker], reason: str) -> Failure:
    stopped = [each for each in workers if children.is_stopped(each.process.pid)]
    culprit = min(stopped or workers, key=lambda each: each.heartbeat.beats)
    if stopped:
        reason += ": the process was stopped by a signal"
    elif len(workers) > 1 and len({each.heartbeat.beats for each in workers}) == 1:
        reason += ": every worker waits at the same place"
    failure = culprit.heartbeat.failure(FailureKind.HUNG, reason)
    native = [children.native_threads(each.process.pid) for each in workers]
    for each in workers:
        if each.process.is_alive():
            os.kill(each.process.pid, signal.SIGUSR1)
            os.kill(each.process.pid, signal.SIGCONT)  # a stopped one cannot write its stacks
    time.sleep(_POLL_SECONDS)
    parts = [
        (f"== worker {index}\n" if len(workers) > 1 else "")
        + each.stacks.read()
        + (f"\nThreads, as the kernel sees them:\n{threads}" if threads else "")
        for index, (each, threads) in enumerate(zip(workers, native, strict=True))
    ]
    return replace(failure, detail="\n".join(parts), signal=Signal.STOP if stopped else None)


def _work(cluster: Cluster | None, heartbeat: Heartbeat, outbox: Connection, stacks_path: str) -> None:
    stacks = os.open(stacks_path, os.O_WRONLY)
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR1, stacks)
    read: Stamps = {}

    def send(reply: Reply[Any]) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        outbox.send(replace(reply, read=dict(read)))

    def answer(value: object) -> Job[Any]:
        send(Reply(value))
        return cast(Job[Any], outbox.recv())

    try:
        job = outbox.recv()
        if cluster:
            cluster.enter_network()
        framework = active_framework()
        from distbench.runtime.dispatch import perform  # it imports Keras, so the framework comes first

        if cluster:
            framework.join_cluster(cluster.addresses, heartbeat.worker or 0)
        if job.watch_reading:
            scratch = [job.scratch.parent] if job.scratch.is_absolute() else []
            read = watch_reading([PACKAGE, Path(__file__).parents[2], *scratch])
        perform(job, heartbeat, outbox.send, answer)
    except Skip as reason:
        send(Reply(failure=heartbeat.failure(FailureKind.SKIPPED, str(reason))))
    except BaseException as error:  # a workload may also call sys.exit()
        traceback.print_exc()
        detail = without_values(traceback.format_exc())
        failure = heartbeat.failure(FailureKind.CRASHED, describe_exception(error), detail)
        causes = outside_causes(error, active_backend().error_markers)
        send(Reply(failure=replace(failure, error_type=type(error).__name__, outside_causes=causes)))
