"""The nodes that a launcher has started, and how they meet. The first is the chief, and the others call it."""

import contextlib
import errno
import hashlib
import multiprocessing
import os
import re
import socket
import struct
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

import msgspec

from distbench.core.errors import ClusterError
from distbench.core.strategies import MAX_REPLICAS

KEY_VARIABLE = "DISTBENCH_CLUSTER_KEY"

# A launcher may have to pull an image before it starts a node.
MEETING_SECONDS = 900
_GREETING_SECONDS = 10

# The order of TensorFlow's own ranks. Parameter servers and evaluators take no part.
_ROLES = ("chief", "master", "worker")


class NodeLost(ClusterError):
    """That says nothing of the stack, so it is no result."""


class _Task(msgspec.Struct):
    type: str
    index: int = 0


class _Config(msgspec.Struct):
    cluster: dict[str, list[str]]
    task: _Task


@dataclass(frozen=True)
class Launch:
    addresses: tuple[tuple[str, int], ...]
    rank: int | None
    """None for a task that has no part."""
    key: bytes


def from_tf_config(text: str) -> Launch:
    if not text.strip():
        raise ClusterError("--executor launcher needs TF_CONFIG, which the launcher sets for each of its workers")
    try:
        config = msgspec.json.decode(text, type=_Config, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ClusterError(f"TF_CONFIG cannot be read: {error}") from None
    task = config.task.type, config.task.index
    nodes = {(role, index): each for role in _ROLES for index, each in enumerate(config.cluster.get(role, []))}
    if not 0 < len(nodes) <= MAX_REPLICAS or len(set(nodes.values())) < len(nodes):
        raise ClusterError(f"TF_CONFIG must name 1 to {MAX_REPLICAS} workers, each with an address of its own")
    if task[0] in _ROLES and task not in nodes:
        raise ClusterError(f"TF_CONFIG says that this is {task[0]} {task[1]}, which its cluster does not have")
    addresses = tuple(map(_address, nodes.values()))
    key = hashlib.sha256(repr([addresses, os.environ.get(KEY_VARIABLE)]).encode()).digest()
    return Launch(addresses, list(nodes).index(task) if task in nodes else None, key)


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})", text, re.ASCII)
    if not (match and 0 < int(match[2]) < 2**16):
        raise ClusterError(f"TF_CONFIG has the address {text!r}, which is not HOST:PORT")
    return match[1], int(match[2])


def written(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """On that address if it is this machine's own. A service's address leads here without being so."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        if not isinstance(error, socket.gaierror) and error.errno != errno.EADDRNOTAVAIL:
            raise
    both = socket.has_dualstack_ipv6()
    return socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)


def free_port(host: str, preferred: int = 0) -> int:
    with contextlib.suppress(OSError), listen(host, preferred) as probe:
        return int(probe.getsockname()[1])
    with listen(host, 0) as probe:
        return int(probe.getsockname()[1])


def gather(launch: Launch) -> list[Connection]:
    """The chief's side: a connection to each other node, in their order. The port is then free for TensorFlow."""
    joined: dict[int, Connection] = {}
    deadline, address = time.monotonic() + MEETING_SECONDS, written(*launch.addresses[0])
    try:
        listener = listen(*launch.addresses[0])
    except OSError as error:
        raise NodeLost(f"cannot listen on {address}: {error.strerror}") from None
    with listener:
        listener.settimeout(1)
        while absent := [rank for rank in range(1, len(launch.addresses)) if rank not in joined]:
            if time.monotonic() > deadline:
                names = ", ".join(written(*launch.addresses[rank]) for rank in absent)
                raise NodeLost(f"{names} did not call {address} within {MEETING_SECONDS} s")
            with contextlib.suppress(OSError, EOFError, AssertionError, multiprocessing.AuthenticationError):
                connection = _greet(listener.accept()[0], launch.key, chief=True)
                joined[connection.recv()] = connection
    return [joined[rank] for rank in range(1, len(launch.addresses))]


def join(launch: Launch) -> Connection:
    deadline, address = time.monotonic() + MEETING_SECONDS, written(*launch.addresses[0])
    while True:
        try:
            connection = _greet(
                socket.create_connection(launch.addresses[0], _GREETING_SECONDS), launch.key, chief=False
            )
            connection.send(launch.rank)
            return connection
        except multiprocessing.AuthenticationError:
            raise ClusterError(f"the chief at {address} has another {KEY_VARIABLE} or another TF_CONFIG") from None
        except (OSError, EOFError, AssertionError) as error:
            if time.monotonic() > deadline:
                raise NodeLost(f"the chief at {address} did not answer within {MEETING_SECONDS} s: {error}") from None
            time.sleep(0.5)


def _greet(line: socket.socket, key: bytes, *, chief: bool) -> Connection:
    """Each side proves that it has the key. A caller that says nothing, such as a health check, is dropped."""

    def give_up_after(seconds: int) -> None:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))

    with line:
        line.setblocking(True)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}.items():
            if hasattr(socket, option):  # a node that vanishes is then noticed within a minute
                line.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        give_up_after(_GREETING_SECONDS)
        connection = Connection(os.dup(line.fileno()))
        for step in (deliver_challenge, answer_challenge)[:: 1 if chief else -1]:
            step(connection, key)
        give_up_after(0)
        return connection
