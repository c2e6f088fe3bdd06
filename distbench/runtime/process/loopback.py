"""A cluster of workers on this machine's loopback.

TensorFlow's gRPC server listens on every interface, whatever address it is given, and runs any graph that it is
sent. So the workers get a network namespace of their own, which has only loopback, wherever Linux allows one.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from distbench.runtime.process import children

_LOOPBACK = "127.0.0.1"
_NAMESPACES = {"user": 0x10000000, "net": 0x40000000}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@dataclass(frozen=True)
class Cluster:
    """The addresses of a training's workers, and the Linux namespaces that they must enter to reach each other."""

    addresses: tuple[str, ...]
    namespaces: tuple[Path, ...] = ()

    def enter_network(self) -> None:
        """Moves this process into the workers' network, and tells gRPC to reach the workers without any proxy."""
        for path in self.namespaces:
            with path.open() as namespace:
                _call_libc("setns", namespace.fileno(), _NAMESPACES[path.name])
        hosts = ",".join(sorted({address.rpartition(":")[0].strip("[]") for address in self.addresses}))
        os.environ.update(no_grpc_proxy=hosts)


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Cluster]:
    """Picks a free port for each worker, and keeps a private network alive for them where that is allowed."""
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((_LOOPBACK, 0))) for _ in range(workers)]
        addresses = tuple(f"{_LOOPBACK}:{listener.getsockname()[1]}" for listener in listeners)
    # Only root may make a network namespace without a user namespace around it.
    for kinds in [("net",), ("user", "net")] if children.LINUX else []:
        inbox, outbox = children.CONTEXT.Pipe(duplex=False)
        with inbox, outbox, children.running(_hold_namespaces, kinds, outbox) as holder:
            if inbox.recv():
                yield Cluster(addresses, tuple(Path(f"/proc/{holder.pid}/ns/{kind}") for kind in kinds))
                return
    print("No network namespace is allowed here, so the workers' ports are open to the network", flush=True)
    yield Cluster(addresses)


def _hold_namespaces(kinds: tuple[str, ...], outbox: Connection) -> None:
    """Runs in a child: creates the namespaces, brings loopback up in them, and sends whether that succeeded."""
    user, group = os.getuid(), os.getgid()
    try:
        _call_libc("unshare", sum(_NAMESPACES[kind] for kind in kinds))
        if "user" in kinds:
            for name, text in {
                "setgroups": "deny",
                "uid_map": f"{user} {user} 1",
                "gid_map": f"{group} {group} 1",
            }.items():
                Path("/proc/self", name).write_text(text)
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    except OSError:
        outbox.send(False)
    else:
        outbox.send(True)


def _call_libc(function: str, *arguments: int) -> None:
    """Calls a function of the C library. Python has os.unshare and os.setns only from 3.12 on."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
