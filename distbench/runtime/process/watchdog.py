"""Runs a session's jobs in one process for each worker, and reports any exception, death or stall as a failure."""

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

from distbench.backends import active_framework
from distbench.core.errors import Skip
from distbench.core.executed_code import combined
from distbench.core.failures import (
    Failure,
    FailureKind,
    Phase,
    Signal,
    describe_exit,
    exit_signal,
)
from distbench.core.schema import Devices, Timing
from distbench.core.strategies import MULTIWORKER, PARAMETER_SERVER, parse_strategy
from distbench.runtime.fidelity.peers import combine
from distbench.runtime.process import children, tpu_access
from distbench.runtime.process.crash import crash_of
from distbench.runtime.process.executed_code import executed_code, start_noting
from distbench.runtime.process.file_access import Stamps, watch_reading
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.runtime.process.loopback import Cluster, local_cluster
from distbench.runtime.protocol import Job, Reply, stack_folder
from distbench.runtime.tasks import TimeSteps
from distbench.system.paths import PACKAGE

_POLL_SECONDS = 0.5
_EXIT_SECONDS = 5

# If the watchdog itself has not run for this long, the whole job was suspended, for example by a scheduler. That does
# not count as a hang.
_SUSPENDED_SECONDS = 3


@dataclass
class _Worker:
    """The watchdog's handle on one worker's process."""

    process: Any
    heartbeat: Heartbeat
    connection: Connection
    tracebacks: IO[str]
    """The file into which the worker writes its threads' tracebacks, if it crashes or is asked to."""
    devices: Devices | None = None
    reply: Reply[Any] | None = None
    died: bool = False

    def send_job(self, job: Job[Any]) -> None:
        self.reply = None
        self.heartbeat.enter(Phase.START_UP)
        with contextlib.suppress(ConnectionError):  # receive() will find that the worker has died
            self.connection.send(job)

    def receive(self) -> None:
        """Takes any messages that the worker has sent, without waiting, and notices if it has died."""
        while not (self.reply or self.died):
            if not self.connection.poll():
                self.died = not self.process.is_alive()  # a child of its own may hold the pipe open
                return
            try:
                message = self.connection.recv()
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
    """Runs the host's jobs until one fails, or until the host sends None or disconnects.

    It closes `host` last, which tells the host that every process of the session has ended.
    """
    children.die_with_parent()
    children.adopt_orphans()
    with host, contextlib.suppress(EOFError, ConnectionError), contextlib.ExitStack() as cleanup:
        cleanup.callback(children.end_orphans)
        workers: list[_Worker] = []
        while job := host.recv():
            if not isinstance(job.task, TimeSteps):
                subject = f"{job.workload or job.file.name}/{job.strategy}"
                look = ", brief look" if job.brief else ", first look" if job.first_look else ""
                print(f"== {time.strftime('%X')} {job.task.name}: {subject}{look}", flush=True)
            workers = workers or _start_workers(job, cleanup)
            for each in workers:
                each.send_job(job)
            failure = _wait_for_replies(workers, host)
            value = None if failure else combine([each.reply.value for each in workers if each.reply])
            files_read = {path: stamp for each in workers if each.reply for path, stamp in each.reply.read.items()}
            executed = combined(each.reply.executed if each.reply else None for each in workers)
            graphs = tuple(graph for each in workers if each.reply for graph in each.reply.graphs)
            host.send(Reply(value, failure, workers[0].devices, files_read, executed, graphs))
            if failure:
                break


def _start_workers(job: Job[Any], cleanup: contextlib.ExitStack) -> list[_Worker]:
    """Starts all of the strategy's workers, or only the one in `job.slot` if the training spans several nodes."""
    if job.slot:
        return [cleanup.enter_context(_running_worker(Cluster(job.slot.addresses), job.slot.worker))]
    strategy = parse_strategy(job.strategy)
    cluster = None
    if strategy.kind == MULTIWORKER:
        cluster = cleanup.enter_context(local_cluster(strategy.workers))
    elif strategy.kind == PARAMETER_SERVER:  # its one process starts the servers, and needs only the private network
        cluster = cleanup.enter_context(local_cluster(0))
    context = tpu_access.prepare_to_start(strategy)
    return [cleanup.enter_context(_running_worker(cluster, index, context)) for index in range(strategy.workers)]


@contextlib.contextmanager
def _running_worker(cluster: Cluster | None, index: int, context: Any = children.CONTEXT) -> Iterator[_Worker]:
    heartbeat = Heartbeat(index if cluster and cluster.addresses else None)
    watchdog_end, worker_end = children.CONTEXT.Pipe()
    with (
        watchdog_end,
        tempfile.NamedTemporaryFile("r", errors="replace") as tracebacks,
        children.running(_worker_main, cluster, heartbeat, worker_end, tracebacks.name, context=context) as process,
    ):
        worker_end.close()
        yield _Worker(process, heartbeat, watchdog_end, tracebacks)


def _wait_for_replies(workers: list[_Worker], host: Connection) -> Failure | None:
    """Waits until every worker has replied, and returns the failure if one fails, dies or stalls first."""
    resumed_at, last_poll = 0.0, time.monotonic()
    while busy := [each for each in workers if not each.reply]:
        if host in wait([host, *(each.connection for each in busy)], _POLL_SECONDS):
            raise EOFError
        for each in busy:
            each.receive()
        if any(each.died or each.failure for each in busy):
            return _first_cause(workers, next(each for each in busy if each.died or each.failure))
        now = time.monotonic()
        if now - last_poll > _SUSPENDED_SECONDS:
            resumed_at = now
        last_poll = now
        if overdue := [each for each in busy if not each.reply and each.heartbeat.overdue(resumed_at)]:
            return _describe_hang(workers, f"no progress for {overdue[0].heartbeat.allowance:.0f} s")
    return None


def _first_cause(workers: list[_Worker], noticed: _Worker) -> Failure | None:
    """Finds the failure that came first, given the worker whose failure was noticed first.

    A dead or stopped worker makes the others fail too, and they may report that before its own state is seen.
    """
    if len(workers) > 1 and not noticed.died:
        time.sleep(_POLL_SECONDS)
        for each in workers:
            each.receive()
    if any(children.is_stopped(each.process.pid) for each in workers):
        return _describe_hang(workers, "the other workers gave up waiting")
    dead = [each for each in workers if each.died]
    for each in dead:
        each.process.join(_EXIT_SECONDS)
    # TensorFlow aborts a worker that has lost another, so prefer one that died in some other way.
    if culprit := min(dead, key=lambda each: each.process.exitcode == -signal.SIGABRT, default=None):
        exit_code = culprit.process.exitcode
        failure = culprit.heartbeat.failure(FailureKind.CRASHED, describe_exit(exit_code), culprit.tracebacks.read())
        return replace(failure, signal=exit_signal(exit_code))
    return noticed.failure


def _describe_hang(workers: list[_Worker], reason: str) -> Failure:
    """Returns the failure for a hang, with the tracebacks and the native threads of every worker.

    It blames a worker that was stopped by a signal, or else the one that has made the least progress.
    """
    stopped = [each for each in workers if children.is_stopped(each.process.pid)]
    culprit = min(
        stopped or [each for each in workers if not each.reply] or workers, key=lambda each: each.heartbeat.beats
    )
    if stopped:
        reason += ": the process was stopped by a signal"
    elif finished := [index for index, each in enumerate(workers) if each.reply]:
        reason += f": worker {finished[0]} has finished, and left the others waiting"
    elif len(workers) > 1 and len({each.heartbeat.beats for each in workers}) == 1:
        reason += ": every worker waits at the same place"
    failure = culprit.heartbeat.failure(FailureKind.HUNG, reason)
    native = [children.native_threads(each.process.pid) for each in workers]
    for each in workers:
        if each.process.is_alive():
            os.kill(each.process.pid, signal.SIGUSR1)
            os.kill(each.process.pid, signal.SIGCONT)  # a stopped process cannot write its tracebacks
    time.sleep(_POLL_SECONDS)
    parts = [
        (f"== worker {index}\n" if len(workers) > 1 else "")
        + each.tracebacks.read()
        + (f"\nThreads, as the kernel sees them:\n{threads}" if threads else "")
        for index, (each, threads) in enumerate(zip(workers, native, strict=True))
    ]
    return replace(failure, detail="\n".join(parts), signal=Signal.STOP if stopped else None)


def _worker_main(cluster: Cluster | None, heartbeat: Heartbeat, watchdog: Connection, tracebacks_path: str) -> None:
    """The main function of a worker's process. It runs the jobs, and sends any exception back as a failure."""
    tracebacks = os.open(tracebacks_path, os.O_WRONLY)
    faulthandler.enable(tracebacks)
    faulthandler.register(signal.SIGUSR1, tracebacks)
    files_read: Stamps = {}
    graphs: list[str] = []
    job = None

    def send(reply: Reply[Any]) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        # A process that the workload has started may have executed more of Keras. A timing needs no such list.
        is_unknown = isinstance(reply.value, Timing) or children.has_had_children()
        executed = None if is_unknown else executed_code()
        watchdog.send(replace(reply, read=dict(files_read), executed=executed, graphs=tuple(graphs)))

    def answer(value: object) -> Job[Any]:
        send(Reply(value))
        return cast(Job[Any], watchdog.recv())

    try:
        job = watchdog.recv()
        if cluster:
            cluster.enter_network()
        start_noting()
        framework = active_framework()
        from distbench.runtime.dispatch import perform  # it imports Keras, so the framework comes first

        if cluster and cluster.addresses:
            framework.join_cluster(cluster.addresses, heartbeat.worker or 0)
        if job.watch_reading:
            scratch = [job.scratch.parent] if job.scratch.is_absolute() else []
            files_read = watch_reading([PACKAGE, Path(__file__).parents[2], stack_folder(), *scratch])
        if job.brief:
            graphs = framework.prepare_for_brief_look()
        perform(job, heartbeat, watchdog.send, answer)
    except Skip as reason:
        send(Reply(failure=heartbeat.failure(FailureKind.SKIPPED, str(reason))))
    except BaseException as error:  # a workload may also call sys.exit()
        traceback.print_exc()
        send(Reply(failure=crash_of(error, heartbeat, own_workload=bool(job and job.watch_reading))))
