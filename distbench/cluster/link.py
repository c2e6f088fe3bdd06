"""The chief's line to one node."""

import contextlib
import itertools
import threading
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any

from distbench.cluster.launch import NodeLost
from distbench.cluster.messages import Message
from distbench.core.errors import ClusterError, StackError
from distbench.system.threads import in_background


class Link:
    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._tickets = itertools.count()
        self._open: dict[int, Future[Any]] = {}
        self._lost = False
        self._sending, self._counting = threading.Lock(), threading.Lock()
        in_background(self._listen)

    def ask(self, message: Message) -> Future[Any]:
        future: Future[Any] = Future()
        with self._counting:
            if self._lost:
                raise self._loss()
            ticket = next(self._tickets)
            self._open[ticket] = future
        self._send((ticket, message))
        return future

    def dismiss(self) -> None:
        self._send(None)

    def _send(self, letter: object) -> None:
        with self._sending, contextlib.suppress(OSError):  # listening will show it
            self._connection.send(letter)

    def _loss(self) -> NodeLost:
        return NodeLost(f"the node {self.name} is gone. Finished results are kept; run again")

    def _listen(self) -> None:
        try:
            while True:
                ticket, value, error = self._connection.recv()
                future = self._open.pop(ticket)
                if error:  # a stack that one node cannot install is passed over, as any other is
                    kind = StackError if issubclass(error[0], StackError) else ClusterError
                    future.set_exception(kind(f"on the node {self.name}: {error[1]}"))
                else:
                    future.set_result(value)
        finally:
            with self._counting:
                self._lost = True
            for future in self._open.values():
                future.set_exception(self._loss())
