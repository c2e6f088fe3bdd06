"""Imports a framework once without Keras, and forks a stack's server for each version of Keras's source.

It is started with the folder in which the host keeps that source.
"""

import contextlib
import gc
import importlib
import importlib.util
import os
import sys
from multiprocessing import reduction
from multiprocessing.connection import Connection

from distbench.backends import active_backend
from distbench.runtime.process import children, server, tpu_access


def _import_framework_alone() -> None:
    """TensorFlow imports Keras if it can, so an empty package stands in for that meanwhile."""
    spec = importlib.util.find_spec("keras")
    assert spec is not None
    sys.modules["keras"] = importlib.util.module_from_spec(spec)
    sys.modules["keras"].__path__ = []
    importlib.import_module(active_backend().name)
    del sys.modules["keras"]


def _serve_source(host: Connection, folder: str) -> None:
    children.die_with_parent()
    sys.path.insert(0, folder)
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, os.environ["PYTHONPATH"]])  # for any Python that a case starts
    server.main(host)


def serve(host: Connection, folder: str) -> None:
    """Starts a server for each connection that the host passes, until the host is gone."""
    tpu_access.leave_tpu_free()
    _import_framework_alone()
    gc.freeze()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            with Connection(reduction.recv_handle(host)) as connection:
                children.CONTEXT.Process(target=_serve_source, args=(connection, folder)).start()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2])
    os._exit(0)
