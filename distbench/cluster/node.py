"""Serves the chief's requests on a node, which runs workers of the chief's trainings. The chief is a node too."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from distbench.cluster.launch import NodeLost, format_address, free_port
from distbench.cluster.messages import Close, FileChunk, Identity, Introduce, Message, Open, Prepare, Run
from distbench.core.errors import DistbenchError
from distbench.measure.server import StackServer
from distbench.project.suite import Suite
from distbench.project.versions import file_version
from distbench.runtime.protocol import Reply
from distbench.system.machine import hardware
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import without_taking_turns
from distbench.system.threads import in_background


class _OpenSlot:
    """What a node holds for one worker: a port, a scratch folder and a session on the stack's server."""

    def __init__(self, server: StackServer, port: int) -> None:
        self.port = port
        self.running: Future[None] | None = None
        self._cleanup = contextlib.ExitStack()
        self.scratch = self._cleanup.enter_context(scratch_folder())
        self.session = self._cleanup.enter_context(server.local_session())

    def close(self) -> None:
        if self.running:
            self.session.interrupt()
            wait([self.running])
        self._cleanup.close()


class Node:
    """Answers the chief's requests. Preparing a stack and running a job take long, so they run in the background."""

    def __init__(
        self,
        chief: Connection,
        address: tuple[str, int],
        suite: Suite,
        get_server: Callable[[str], StackServer],
        *,
        is_chief: bool,
    ) -> None:
        """`is_chief` marks the chief's own node, which uses each job's scratch folder directly instead of a copy."""
        self._chief, self._address, self._suite, self._get_server, self._is_chief = (
            chief,
            address,
            suite,
            get_server,
            is_chief,
        )
        self._slots: dict[int, _OpenSlot] = {}
        self._send_lock = threading.Lock()

    def serve(self) -> None:
        """Answers requests until the chief says that the run is over."""
        try:
            while request := self._chief.recv():
                request_id, message = request
                answer = functools.partial(self._answer, request_id, message)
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

    def _answer(self, request_id: int, message: Message) -> None:
        """Handles a request and sends back the result. An exception is sent as its class and its message."""
        value = problem = None
        try:
            with without_taking_turns():
                value = self._handle(message)
        except Exception as error:
            problem = type(error), str(error) if isinstance(error, DistbenchError | OSError) else repr(error)
        with self._send_lock, contextlib.suppress(OSError):
            self._chief.send((request_id, value, problem))

    def _handle(self, message: Message) -> object:
        match message:
            case Introduce():
                return Identity(hardware(), tuple(map(file_version, self._suite.files)))
            case Prepare(stack):
                return self._get_server(stack).info.packages
            case Open(slot, stack):
                host, launch_port = self._address
                port = free_port(
                    host, 0 if any(each.port == launch_port for each in self._slots.values()) else launch_port
                )
                self._slots[slot] = _OpenSlot(self._get_server(stack), port)
                return format_address(host, port)
            case FileChunk(slot, name, data):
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
        scratch: Path = job.scratch if self._is_chief else slot.scratch / job.scratch.name
        scratch.mkdir(exist_ok=True)
        job = replace(job, file=self._suite.files[message.file], scratch=scratch)
        slot.session.send(job)
        return slot.session.receive(job)
