"""A session whose workers sit on several nodes. It answers as one on a single machine does."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path

from distbench.cluster.launch import NodeLost
from distbench.cluster.link import Link
from distbench.cluster.messages import Close, Open, Piece, Run
from distbench.errors import ClusterError
from distbench.measure.causes import lost_touch, was_killed
from distbench.measure.worker import GRACE_SECONDS, Session
from distbench.records.schema import Devices, Failure
from distbench.train.peers import combine
from distbench.train.protocol import Job, Reply, Seat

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
        self._seats = [(links[node], next(_numbers)) for node in nodes]
        self._closed = self._begun = False
        self._answers: list[Future[Reply]] = []
        addresses = tuple(each.result() for each in [link.ask(Open(seat, stack)) for link, seat in self._seats])
        most = max(map(nodes.count, nodes))
        self._places = [Seat(addresses, index, index - nodes.index(node), most) for index, node in enumerate(nodes)]

    @property
    def closed(self) -> bool:
        return self._closed

    def send(self, job: Job) -> None:
        if not self._begun:
            self._begun = True
            self._ship(job.scratch)
        file = self._files.index(job.file)
        self._answers = [
            link.ask(Run(seat, replace(job, seat=place), file))
            for (link, seat), place in zip(self._seats, self._places, strict=True)
        ]

    def _ship(self, scratch: Path) -> None:
        """The workload's data, and what the reference left. The nodes need no disk in common."""
        away = [(link, seat) for link, seat in self._seats if link is not self._chief]
        for path in filter(Path.is_file, [scratch.parent / "data", *scratch.rglob("*")]):
            with path.open("rb") as stream:
                while data := stream.read(_PIECE_BYTES):
                    name = str(path.relative_to(scratch.parent))
                    for each in [link.ask(Piece(seat, name, data)) for link, seat in away]:
                        each.result()

    def receive(self, job: Job) -> Reply:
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

    def _require_fair(self, cause: Failure, failures: list[Failure], job: Job) -> None:
        """What comes of how the nodes are set up is no verdict on the stack."""
        if cause.kind == "skipped":
            return
        on = f"{job.workload}/{job.strategy} on the node {self._seats[cause.worker or 0][0].name}"
        on_chief = any(each.worker == 0 and each.phase == cause.phase for each in failures)
        if cause.phase in ("import", "data()") and not on_chief:
            raise ClusterError(f"{on} fails in {cause.phase}, and not on the chief: {cause.reason}")
        meeting = job.task != "block" and cause.phase == "start-up" and (cause.kind == "hung" or lost_touch(cause))
        if meeting or (job.task in ("time", "block") and lost_touch(cause)):
            ports = ", ".join(self._places[0].addresses)
            raise NodeLost(f"{on} cannot reach the other workers at {ports}: {cause.reason}")

    def _devices(self, replies: list[Reply]) -> Devices | None:
        known = [each.devices for each in replies if each.devices]
        if len(known) < len(self._seats):
            return None
        if len(kinds := sorted({each.kind for each in known})) > 1:
            raise ClusterError(f"the workers would train on both {' and '.join(kinds)}; give every node as many GPUs")
        nodes = len({link for link, _ in self._seats})
        return Devices(known[0].kind, tuple(name for each in known for name in each.names), nodes)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            for each in [link.ask(Close(seat)) for link, seat in self._seats]:
                each.result()


def first_cause(failures: list[Failure]) -> Failure:
    """Among the workers' own accounts, in the workers' order."""

    def rank(failure: Failure) -> tuple[bool, bool, bool, float]:
        struck = was_killed(failure) or "stopped by a signal" in failure.reason
        return (
            not struck,
            failure.kind != "skipped",
            lost_touch(failure),
            (failure.step or 0) if failure.kind == "hung" else math.inf,
        )

    cause = min(failures, key=rank)
    if cause.kind != "hung":
        return cause
    return replace(cause, detail="\n".join(f"== worker {each.worker}\n{each.detail}" for each in failures))
