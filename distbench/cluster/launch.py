"""The nodes that a launcher has started, and how they connect. The first is the chief, and the others connect to it."""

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

# How long the nodes wait for each other. A launcher may have to pull an image before it starts a node.
CONNECT_SECONDS = 900
_HANDSHAKE_SECONDS = 10

# The roles in TF_CONFIG, in the order in which TensorFlow ranks them. Parameter servers and evaluators take no part.
_ROLES = ("chief", "master", "worker")


class NodeLost(ClusterError):
    """A node is gone or cannot be reached. That says nothing about the stack, so it is not stored as a result."""


class _Task(msgspec.Struct):
    type: str
    index: int = 0


class _Config(msgspec.Struct):
    cluster: dict[str, list[str]]
    task: _Task


@dataclass(frozen=True)
class Launch:
    """The nodes that were started together, and this process's place among them."""

    addresses: tuple[tuple[str, int], ...]
    rank: int | None
    """This node's index in `addresses`. None for a role that takes no part, such as an evaluator."""
    key: bytes
    """The key with which the nodes authenticate each other."""


def from_tf_config(text: str) -> Launch:
    """Parses the value of TF_CONFIG. The key is derived from its addresses and from DISTBENCH_CLUSTER_KEY."""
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
    addresses = tuple(map(_parse_address, nodes.values()))
    key = hashlib.sha256(repr([addresses, os.environ.get(KEY_VARIABLE)]).encode()).digest()
    return Launch(addresses, list(nodes).index(task) if task in nodes else None, key)


def _parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})", text, re.ASCII)
    if not (match and 0 < int(match[2]) < 2**16):
        raise ClusterError(f"TF_CONFIG has the address {text!r}, which is not HOST:PORT")
    return match[1], int(match[2])


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """Listens on that address if it belongs to this machine, and otherwise on all interfaces.

    An address such as that of a Kubernetes service leads to this machine without belonging to it.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        if not isinstance(error, socket.gaierror) and error.errno != errno.EADDRNOTAVAIL:
            raise
    dual_stack = socket.has_dualstack_ipv6()
    return socket.create_server(
        ("", port), family=socket.AF_INET6 if dual_stack else socket.AF_INET, dualstack_ipv6=dual_stack
    )


def free_port(host: str, preferred: int = 0) -> int:
    """The `preferred` port if it is free, or else any free port."""
    with contextlib.suppress(OSError), listen(host, preferred) as probe:
        return int(probe.getsockname()[1])
    with listen(host, 0) as probe:
        return int(probe.getsockname()[1])


def accept_nodes(launch: Launch) -> list[Connection]:
    """Waits on the chief for all other nodes, and returns a connection to each, in the order of their ranks.

    The chief then stops listening, so that its port is free for TensorFlow.
    """
    joined: dict[int, Connection] = {}
    deadline, address = time.monotonic() + CONNECT_SECONDS, format_address(*launch.addresses[0])
    try:
        listener = listen(*launch.addresses[0])
    except OSError as error:
        raise NodeLost(f"cannot listen on {address}: {error.strerror}") from None
    with listener:
        listener.settimeout(1)
        while absent := [rank for rank in range(1, len(launch.addresses)) if rank not in joined]:
            if time.monotonic() > deadline:
                names = ", ".join(format_address(*launch.addresses[rank]) for rank in absent)
                raise NodeLost(f"{names} did not call {address} within {CONNECT_SECONDS} s")
            with contextlib.suppress(OSError, EOFError, AssertionError, multiprocessing.AuthenticationError):
                connection = _handshake(listener.accept()[0], launch.key, chief=True)
                joined[connection.recv()] = connection
    return [joined[rank] for rank in range(1, len(launch.addresses))]


def connect_to_chief(launch: Launch) -> Connection:
    """Connects this node to the chief, and retries until the chief is listening or the time is up."""
    deadline, address = time.monotonic() + CONNECT_SECONDS, format_address(*launch.addresses[0])
    while True:
        try:
            connection = _handshake(
                socket.create_connection(launch.addresses[0], _HANDSHAKE_SECONDS), launch.key, chief=False
            )
            connection.send(launch.rank)
            return connection
        except multiprocessing.AuthenticationError:
            raise ClusterError(f"the chief at {address} has another {KEY_VARIABLE} or another TF_CONFIG") from None
        except (OSError, EOFError, AssertionError) as error:
            if time.monotonic() > deadline:
                raise NodeLost(f"the chief at {address} did not answer within {CONNECT_SECONDS} s: {error}") from None
            time.sleep(0.5)


def _handshake(sock: socket.socket, key: bytes, *, chief: bool) -> Connection:
    """Turns a socket into a connection, once each side has proved that it has the key.

    A peer that sends nothing, such as a health check, is dropped after a timeout.
    """

    def give_up_after(seconds: int) -> None:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))

    with sock:
        sock.setblocking(True)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}.items():
            if hasattr(socket, option):  # With these, a node that vanishes is noticed within a minute.
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        give_up_after(_HANDSHAKE_SECONDS)
        connection = Connection(os.dup(sock.fileno()))
        for step in (deliver_challenge, answer_challenge)[:: 1 if chief else -1]:
            step(connection, key)
        give_up_after(0)
        return connection
