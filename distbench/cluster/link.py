"""The chief's connection to one node."""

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
    """Sends requests to a node. Several may be pending at once, and a background thread receives their answers."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._request_ids = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._lost = False
        self._send_lock, self._pending_lock = threading.Lock(), threading.Lock()
        in_background(self._receive_answers)

    def ask(self, message: Message) -> Future[Any]:
        """Sends a request. The future gives the node's answer, or raises the node's error or NodeLost."""
        future: Future[Any] = Future()
        with self._pending_lock:
            if self._lost:
                raise self._lost_error()
            request_id = next(self._request_ids)
            self._pending[request_id] = future
        self._send((request_id, message))
        return future

    def dismiss(self) -> None:
        """Tells the node that the run is over."""
        self._send(None)

    def _send(self, payload: object) -> None:
        with self._send_lock, contextlib.suppress(OSError):  # The receiving thread reports a lost connection.
            self._connection.send(payload)

    def _lost_error(self) -> NodeLost:
        return NodeLost(f"the node {self.name} is gone. Finished results are kept; run again")

    def _receive_answers(self) -> None:
        try:
            while True:
                request_id, value, error = self._connection.recv()
                future = self._pending.pop(request_id)
                if error:
                    # A StackError keeps its class, so that a stack that one node cannot install is skipped as usual.
                    kind = StackError if issubclass(error[0], StackError) else ClusterError
                    future.set_exception(kind(f"on the node {self.name}: {error[1]}"))
                else:
                    future.set_result(value)
        finally:
            with self._pending_lock:
                self._lost = True
            for future in self._pending.values():
                future.set_exception(self._lost_error())
