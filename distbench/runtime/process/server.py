"""A stack's server: imports the framework once, runs no operation, and forks a watchdog for each session.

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

from distbench.backends import active_framework
from distbench.core.failures import describe_exception
from distbench.runtime.process import children
from distbench.runtime.process.watchdog import supervise
from distbench.runtime.protocol import Hello

_EXIT_SECONDS = 1


def serve(host: Connection) -> None:
    try:
        framework = active_framework()
        import distbench.runtime.dispatch  # noqa: F401  (so that no job has to)
    except Exception as error:
        traceback.print_exc()
        host.send(Hello(error=describe_exception(error)))
        return
    children.adopt_orphans()
    gc.freeze()  # or each job's first collection would copy all that was imported
    with contextlib.suppress(EOFError, ConnectionError):  # the host has finished, or was killed
        host.send(Hello(framework.keras_version, framework.version, platform.python_version()))
        while True:
            with Connection(reduction.recv_handle(host)) as session:
                children.CONTEXT.Process(target=supervise, args=(session,)).start()
    deadline = time.monotonic() + _EXIT_SECONDS
    for child in children.CONTEXT.active_children():  # each ends its own workers, once the host has gone
        child.join(max(deadline - time.monotonic(), 0))
    children.end_orphans()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)
