"""A stack's server: imports TensorFlow once, runs no operation, and forks a watchdog for each session.

A session needs its own process, because devices are set once and a second MirroredStrategy fails in the same one.
"""

import contextlib
import gc
import os
import platform
import sys
import time
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Connection

from distbench.train import processes
from distbench.train.failures import describe_exception
from distbench.train.loading import import_keras
from distbench.train.protocol import Hello
from distbench.train.watchdog import supervise

_EXIT_SECONDS = 1


def serve(host: Connection) -> None:
    try:
        keras = import_keras()
        import tensorflow as tf

        import distbench.train.tasks  # noqa: F401  (so that no job has to)
    except Exception as error:
        traceback.print_exc()
        host.send(Hello(error=describe_exception(error)))
        return
    processes.adopt_orphans()
    gc.freeze()  # or each job's first collection would copy all that was imported
    with contextlib.suppress(EOFError, ConnectionError):  # the host has finished, or was killed
        host.send(Hello(keras.__version__, tf.__version__, platform.python_version()))
        while True:
            with Connection(reduction.recv_handle(host)) as session:
                processes.CONTEXT.Process(target=supervise, args=(session,)).start()
    deadline = time.monotonic() + _EXIT_SECONDS
    for child in processes.CONTEXT.active_children():  # each ends its own workers, once the host has gone
        child.join(max(deadline - time.monotonic(), 0))
    processes.end_orphans()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)
