"""A stack's server: imports TensorFlow once, runs no operation, and starts watched processes for each job.

A job needs its own process, because devices are set once and a second MirroredStrategy fails in the same one.
"""

import contextlib
import gc
import os
import platform
import sys
import time
import traceback
from multiprocessing.connection import Connection

from distbench.train import processes
from distbench.train.failures import describe_exception
from distbench.train.loading import import_keras
from distbench.train.protocol import Hello
from distbench.train.watchdog import supervise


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
            job = host.recv()
            print(f"== {time.strftime('%X')} {job.task}: {job.workload or job.file.name}/{job.strategy}", flush=True)
            host.send(supervise(job, host))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)
