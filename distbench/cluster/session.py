"""A session whose workers run on several nodes. To its caller, it behaves like a session on one machine."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from distbench.cluster.launch import NodeLost
from distbench.cluster.link import Link
from distbench.cluster.messages import Close, FileChunk, Open, Run
from distbench.core.errors import ClusterError
from distbench.core.failures import Failure, FailureKind, Phase, Signal
from distbench.core.schema import Devices
from distbench.core.strategies import WorkerSlot
from distbench.measure.session import GRACE_SECONDS, Session
from distbench.runtime.fidelity.peers import combine
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import StartTiming, TimeSteps

_CHUNK_BYTES = 8 * 2**20

# How long to wait for the other workers after the first failure. A dead or stopped worker makes the others fail too,
# and their failures may be reported before its own.
_FAILURE_WAIT_SECONDS = GRACE_SECONDS + 2

_slot_ids = itertools.count()


def placement(workers: int, nodes: int) -> list[int]:
    """The index of each worker's node. Workers go to as many nodes as possible, with consecutive ranks together."""
    return [worker * min(workers, nodes) // workers for worker in range(workers)]


class MultiNodeSession(Session):
    """Opens a slot on a node for each worker, sends each job to all of them, and combines their replies."""

    def __init__(self, links: Sequence[Link], files: Sequence[Path], stack: str, workers: int) -> None:
        self._files, self._chief = files, links[0]
        nodes = placement(workers, len(links))
        self._slots = [(links[node], next(_slot_ids)) for node in nodes]
        self._closed = self._files_sent = False
        self._answers: list[Future[Reply[Any]]] = []
        addresses = tuple(each.result() for each in [link.ask(Open(slot, stack)) for link, slot in self._slots])
        most_on_node = max(map(nodes.count, nodes))
        self._worker_slots = [
            WorkerSlot(addresses, index, index - nodes.index(node), most_on_node) for index, node in enumerate(nodes)
        ]

    @property
    def closed(self) -> bool:
        return self._closed

    def send(self, job: Job[Any]) -> None:
        if not self._files_sent:
            self._files_sent = True
            self._send_files(job.scratch)
        file = self._files.index(job.file)
        self._answers = [
            link.ask(Run(slot, replace(job, slot=worker_slot), file))
            for (link, slot), worker_slot in zip(self._slots, self._worker_slots, strict=True)
        ]

    def _send_files(self, scratch: Path) -> None:
        """Copies the workload's data and the reference run's files to the other nodes, so they need no shared disk."""
        remote_slots = [(link, slot) for link, slot in self._slots if link is not self._chief]
        for path in filter(Path.is_file, [scratch.parent / "data", *scratch.rglob("*")]):
            with path.open("rb") as stream:
                while data := stream.read(_CHUNK_BYTES):
                    name = str(path.relative_to(scratch.parent))
                    for each in [link.ask(FileChunk(slot, name, data)) for link, slot in remote_slots]:
                        each.result()

    def receive(self, job: Job[Any]) -> Reply[Any]:
        pending = set(self._answers)
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            if any(each.result().failure for each in done):
                wait(pending, _FAILURE_WAIT_SECONDS)
                break
        replies = [each.result() for each in self._answers if each.done()]
        if not (failures := [each.failure for each in replies if each.failure]):
            return Reply(combine([each.value for each in replies]), devices=self._devices(replies))
        # Closing needs an answer from every node. If one is gone, this raises, and the stack is not blamed.
        self.close()
        cause = first_cause(failures)
        self._raise_if_cluster_problem(cause, failures, job)
        return Reply(failure=cause, devices=self._devices(replies))

    def _raise_if_cluster_problem(self, cause: Failure, failures: list[Failure], job: Job[Any]) -> None:
        """Raises if the failure comes from how the nodes are set up, so that it is not stored as the stack's fault."""
        if cause.kind == FailureKind.SKIPPED:
            return
        where = f"{job.workload}/{job.strategy} on the node {self._slots[cause.worker or 0][0].name}"
        on_chief = any(each.worker == 0 and each.phase == cause.phase for each in failures)
        if cause.phase in (Phase.IMPORT, Phase.DATA) and not on_chief:
            raise ClusterError(f"{where} fails in {cause.phase}, and not on the chief: {cause.reason}")
        starting = cause.phase == Phase.START_UP and not isinstance(job.task, TimeSteps)
        never_connected = starting and (cause.kind == FailureKind.HUNG or cause.lost_a_worker)
        if never_connected or (isinstance(job.task, StartTiming | TimeSteps) and cause.lost_a_worker):
            addresses = ", ".join(self._worker_slots[0].addresses)
            raise NodeLost(f"{where} cannot reach the other workers at {addresses}: {cause.reason}")

    def _devices(self, replies: list[Reply[Any]]) -> Devices | None:
        """The devices of all workers together, or None unless every worker has reported its own."""
        known = [each.devices for each in replies if each.devices]
        if len(known) < len(self._slots):
            return None
        if len(kinds := sorted({each.kind for each in known})) > 1:
            raise ClusterError(f"the workers would train on both {' and '.join(kinds)}; give every node as many GPUs")
        nodes = len({link for link, _ in self._slots})
        return Devices(known[0].kind, tuple(name for each in known for name in each.names), nodes)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            for each in [link.ask(Close(slot)) for link, slot in self._slots]:
                each.result()


def first_cause(failures: list[Failure]) -> Failure:
    """The failure that most likely caused the others. `failures` must be in the order of the workers' ranks.

    A worker that was killed or stopped comes first, then one that skipped the case, and last those that only lost
    another worker. Among the rest, the hung worker with the least progress comes first. For a hang, the result holds
    every worker's stack traces.
    """

    def priority(failure: Failure) -> tuple[bool, bool, bool, float]:
        killed_or_stopped = failure.was_killed or failure.signal is Signal.STOP
        return (
            not killed_or_stopped,
            failure.kind != FailureKind.SKIPPED,
            failure.lost_a_worker,
            (failure.step or 0) if failure.kind == FailureKind.HUNG else math.inf,
        )

    cause = min(failures, key=priority)
    if cause.kind != FailureKind.HUNG:
        return cause
    return replace(cause, detail="\n".join(f"== worker {each.worker}\n{each.detail}" for each in failures))
