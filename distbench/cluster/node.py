"""A node's side: it runs single workers of the chief's trainings. The chief's own node is one too."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from distbench.cluster.launch import NodeLost, free_port, written
from distbench.cluster.messages import Close, Identity, Introduce, Message, Open, Piece, Prepare, Run
from distbench.errors import DistbenchError
from distbench.measure.scratch import scratch_folder
from distbench.measure.suite import Suite
from distbench.measure.threads import in_background
from distbench.measure.worker import Worker
from distbench.sharing import on_anothers_turn
from distbench.sources import record_version
from distbench.stacks.machine import hardware
from distbench.train.protocol import Reply


class _Seat:
    def __init__(self, worker: Worker, port: int) -> None:
        self.port = port
        self.running: Future[None] | None = None
        self._ending = contextlib.ExitStack()
        self.scratch = self._ending.enter_context(scratch_folder())
        self.session = self._ending.enter_context(worker.local_session())

    def close(self) -> None:
        if self.running:
            self.session.interrupt()
            wait([self.running])
        self._ending.close()


class Node:
    def __init__(
        self, chief: Connection, address: tuple[str, int], suite: Suite, worker: Callable[[str], Worker], *, own: bool
    ) -> None:
        """On the chief's `own` node, the scratch folder is there already."""
        self._chief, self._address, self._suite, self._worker, self._own = chief, address, suite, worker, own
        self._seats: dict[int, _Seat] = {}
        self._sending = threading.Lock()

    def serve(self) -> None:
        """Until the chief says that it is done."""
        try:
            while letter := self._chief.recv():
                ticket, message = letter
                answer = functools.partial(self._answer, ticket, message)
                if isinstance(message, Run):
                    self._seats[message.seat].running = in_background(answer)
                elif isinstance(message, Prepare):
                    in_background(answer)
                else:
                    answer()
        except (EOFError, OSError):
            raise NodeLost("the chief has stopped before the end; its output says why") from None
        finally:
            for seat in self._seats.values():
                seat.close()

    def _answer(self, ticket: int, message: Message) -> None:
        """An error travels as its kind and its text."""
        value = problem = None
        try:
            with on_anothers_turn():
                value = self._do(message)
        except Exception as error:
            problem = type(error), str(error) if isinstance(error, DistbenchError | OSError) else repr(error)
        with self._sending, contextlib.suppress(OSError):
            self._chief.send((ticket, value, problem))

    def _do(self, message: Message) -> object:
        match message:
            case Introduce():
                return Identity(hardware(), tuple(map(record_version, self._suite.files)))
            case Prepare(stack):
                return self._worker(stack).info.packages
            case Open(seat, stack):
                host, given = self._address
                port = free_port(host, 0 if any(each.port == given for each in self._seats.values()) else given)
                self._seats[seat] = _Seat(self._worker(stack), port)
                return written(host, port)
            case Piece(seat, name, data):
                path = self._seats[seat].scratch / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as stream:
                    stream.write(data)
            case Run():
                return self._run(self._seats[message.seat], message)
            case Close(seat) if seat in self._seats:
                self._seats.pop(seat).close()
        return None

    def _run(self, seat: _Seat, message: Run) -> Reply:
        job = message.job
        scratch: Path = job.scratch if self._own else seat.scratch / job.scratch.name
        scratch.mkdir(exist_ok=True)
        job = replace(job, file=self._suite.files[message.file], scratch=scratch)
        seat.session.send(job)
        return seat.session.receive(job)
