"""A stack's server. It imports the framework once, runs no operation, and forks a watchdog for each session.

A session is a series of jobs for one workload and strategy. It needs new processes, because devices can be set up only
once in a process, and a second MirroredStrategy fails in the same one.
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
from typing import NoReturn

from distbench.backends import active_framework
from distbench.core.failures import describe_exception
from distbench.runtime.process import children, tpu_access
from distbench.runtime.process.executed_code import executed_code, start_noting
from distbench.runtime.process.watchdog import supervise
from distbench.runtime.protocol import STACK_FOLDER_VARIABLE, Hello
from distbench.system.scratch import scratch_folder

_EXIT_SECONDS = 1


def serve(host: Connection) -> None:
    """Sends `Hello`, and then starts a watchdog for each connection that the host passes, until the host is gone."""
    tpu_access.leave_tpu_free()
    start_noting()
    try:
        framework = active_framework()
        import distbench.runtime.dispatch  # noqa: F401  (imported once here, so that no worker has to)
    except Exception as error:
        traceback.print_exc()
        host.send(Hello(error=describe_exception(error)))
        return
    children.adopt_orphans()
    executed = executed_code()
    gc.freeze()  # or each worker's first garbage collection would copy the memory of all that was imported
    with contextlib.suppress(EOFError, ConnectionError):  # the host has finished, or was killed
        host.send(Hello(framework.keras_version, framework.version, platform.python_version(), executed=executed))
        while True:
            with Connection(reduction.recv_handle(host)) as session:
                children.CONTEXT.Process(target=supervise, args=(session,)).start()
    deadline = time.monotonic() + _EXIT_SECONDS
    for child in children.CONTEXT.active_children():  # each watchdog ends its workers once the host has gone
        child.join(max(deadline - time.monotonic(), 0))
    children.end_orphans()


def main(host: Connection) -> NoReturn:
    with scratch_folder() as folder:
        os.environ[STACK_FOLDER_VARIABLE] = str(folder.resolve())
        serve(host)
    os._exit(0)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
