"""A session whose workers sit on several nodes. It answers as one on a single machine does."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from distbench.cluster.launch import NodeLost
from distbench.cluster.link import Link
from distbench.cluster.messages import Close, Open, Piece, Run
from distbench.core.errors import ClusterError
from distbench.core.failures import Failure, FailureKind, Phase, Signal
from distbench.core.schema import Devices
from distbench.core.strategies import WorkerSlot
from distbench.measure.session import GRACE_SECONDS, Session
from distbench.runtime.fidelity.peers import combine
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import StartTiming, TimeSteps

_PIECE_BYTES = 8 * 2**20

# A dead or stopped worker makes the others fail too, and they may be quicker to say so.
_CAUSE_SECONDS = GRACE_SECONDS + 2

_numbers = itertools.count()


def placement(workers: int, nodes: int) -> list[int]:
    """Each worker's node: as many nodes as there are, and neighbours together."""
    return [worker * min(workers, nodes) // workers for worker in range(workers)]


class SpreadSession(Session):
    def __init__(self, links: Sequence[Link], files: Sequence[Path], stack: str, workers: int) -> None:
        self._files, self._chief = files, links[0]
        nodes = placement(workers, len(links))
        self._slots = [(links[node], next(_numbers)) for node in nodes]
        self._closed = self._begun = False
        self._answers: list[Future[Reply[Any]]] = []
        addresses = tuple(each.result() for each in [link.ask(Open(slot, stack)) for link, slot in self._slots])
        most = max(map(nodes.count, nodes))
        self._places = [
            WorkerSlot(addresses, index, index - nodes.index(node), most) for index, node in enumerate(nodes)
        ]

    @property
    def closed(self) -> bool:
        return self._closed

    def send(self, job: Job[Any]) -> None:
        if not self._begun:
            self._begun = True
            self._ship(job.scratch)
        file = self._files.index(job.file)
        self._answers = [
            link.ask(Run(slot, replace(job, slot=place), file))
            for (link, slot), place in zip(self._slots, self._places, strict=True)
        ]

    def _ship(self, scratch: Path) -> None:
        """The workload's data, and what the reference left. The nodes need no disk in common."""
        away = [(link, slot) for link, slot in self._slots if link is not self._chief]
        for path in filter(Path.is_file, [scratch.parent / "data", *scratch.rglob("*")]):
            with path.open("rb") as stream:
                while data := stream.read(_PIECE_BYTES):
                    name = str(path.relative_to(scratch.parent))
                    for each in [link.ask(Piece(slot, name, data)) for link, slot in away]:
                        each.result()

    def receive(self, job: Job[Any]) -> Reply[Any]:
        pending = set(self._answers)
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            if any(each.result().failure for each in done):
                wait(pending, _CAUSE_SECONDS)
                break
        replies = [each.result() for each in self._answers if each.done()]
        if not (failures := [each.failure for each in replies if each.failure]):
            return Reply(combine([each.value for each in replies]), devices=self._devices(replies))
        self.close()  # every node must answer it: if one is gone, the failure is not the stack's
        cause = first_cause(failures)
        self._require_fair(cause, failures, job)
        return Reply(failure=cause, devices=self._devices(replies))

    def _require_fair(self, cause: Failure, failures: list[Failure], job: Job[Any]) -> None:
        """What comes of how the nodes are set up is no verdict on the stack."""
        if cause.kind == FailureKind.SKIPPED:
            return
        on = f"{job.workload}/{job.strategy} on the node {self._slots[cause.worker or 0][0].name}"
        on_chief = any(each.worker == 0 and each.phase == cause.phase for each in failures)
        if cause.phase in (Phase.IMPORT, Phase.DATA) and not on_chief:
            raise ClusterError(f"{on} fails in {cause.phase}, and not on the chief: {cause.reason}")
        starting = cause.phase == Phase.START_UP and not isinstance(job.task, TimeSteps)
        never_met = starting and (cause.kind == FailureKind.HUNG or cause.lost_a_worker)
        if never_met or (isinstance(job.task, StartTiming | TimeSteps) and cause.lost_a_worker):
            ports = ", ".join(self._places[0].addresses)
            raise NodeLost(f"{on} cannot reach the other workers at {ports}: {cause.reason}")

    def _devices(self, replies: list[Reply[Any]]) -> Devices | None:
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
    """Among the workers' own accounts, in the workers' order."""

    def rank(failure: Failure) -> tuple[bool, bool, bool, float]:
        struck = failure.was_killed or failure.signal is Signal.STOP
        return (
            not struck,
            failure.kind != FailureKind.SKIPPED,
            failure.lost_a_worker,
            (failure.step or 0) if failure.kind == FailureKind.HUNG else math.inf,
        )

    cause = min(failures, key=rank)
    if cause.kind != FailureKind.HUNG:
        return cause
    return replace(cause, detail="\n".join(f"== worker {each.worker}\n{each.detail}" for each in failures))
