"""Runs scripts of docs/faults/ in a stack, with and without their workaround, and prints each run's error as JSON.

Each run is a fork of this process, which saves importing the framework again.
"""

import json
import multiprocessing
import runpy
import sys
from pathlib import Path

import keras  # noqa: F401


def error_of(arguments):
    sys.argv = arguments
    try:
        runpy.run_path(arguments[0])
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


runs = [[script, *option] for script in sys.argv[1:] for option in ([], ["--workaround"])]
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    errors = iter(pool.map(error_of, runs, chunksize=1))
print(json.dumps({Path(script).stem: [next(errors), next(errors)] for script in sys.argv[1:]}))
