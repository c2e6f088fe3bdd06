"""A node's side: it runs single workers of the chief's trainings. The chief's own node is one too."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from distbench.cluster.launch import NodeLost, free_port, written
from distbench.cluster.messages import Close, Identity, Introduce, Message, Open, Piece, Prepare, Run
from distbench.core.errors import DistbenchError
from distbench.measure.server import StackServer
from distbench.project.suite import Suite
from distbench.project.versions import file_version
from distbench.runtime.protocol import Reply
from distbench.system.machine import hardware
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import on_anothers_turn
from distbench.system.threads import in_background


class _OpenSlot:
    def __init__(self, server: StackServer, port: int) -> None:
        self.port = port
        self.running: Future[None] | None = None
        self._ending = contextlib.ExitStack()
        self.scratch = self._ending.enter_context(scratch_folder())
        self.session = self._ending.enter_context(server.local_session())

    def close(self) -> None:
        if self.running:
            self.session.interrupt()
            wait([self.running])
        self._ending.close()


class Node:
    def __init__(
        self,
        chief: Connection,
        address: tuple[str, int],
        suite: Suite,
        server: Callable[[str], StackServer],
        *,
        own: bool,
    ) -> None:
        """On the chief's `own` node, the scratch folder is there already."""
        self._chief, self._address, self._suite, self._server, self._own = chief, address, suite, server, own
        self._slots: dict[int, _OpenSlot] = {}
        self._sending = threading.Lock()

    def serve(self) -> None:
        """Until the chief says that it is done."""
        try:
            while letter := self._chief.recv():
                ticket, message = letter
                answer = functools.partial(self._answer, ticket, message)
                if isinstance(message, Run):
                    self._slots[message.slot].running = in_background(answer)
                elif isinstance(message, Prepare):
                    in_background(answer)
                else:
                    answer()
        except (EOFError, OSError):
            raise NodeLost("the chief has stopped before the end; its output says why") from None
        finally:
            for slot in self._slots.values():
                slot.close()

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
                return Identity(hardware(), tuple(map(file_version, self._suite.files)))
            case Prepare(stack):
                return self._server(stack).info.packages
            case Open(slot, stack):
                host, given = self._address
                port = free_port(host, 0 if any(each.port == given for each in self._slots.values()) else given)
                self._slots[slot] = _OpenSlot(self._server(stack), port)
                return written(host, port)
            case Piece(slot, name, data):
                path = self._slots[slot].scratch / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as stream:
                    stream.write(data)
            case Run():
                return self._run(self._slots[message.slot], message)
            case Close(slot) if slot in self._slots:
                self._slots.pop(slot).close()
        return None

    def _run(self, slot: _OpenSlot, message: Run) -> Reply[Any]:
        job = message.job
        scratch: Path = job.scratch if self._own else slot.scratch / job.scratch.name
        scratch.mkdir(exist_ok=True)
        job = replace(job, file=self._suite.files[message.file], scratch=scratch)
        slot.session.send(job)
        return slot.session.receive(job)
