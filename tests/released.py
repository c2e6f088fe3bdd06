"""A user's project whose results the first release wrote, at commit 0ccb906.

It was measured on Python 3.11.2 and on 3.12.1, which gave its file different versions. `Schedule` is a built-in
workload, measured from the wheel. shown-MACHINE.json is what that release's `distbench show` printed.
"""

import shutil

import pytest
from helpers import DATA

from distbench.backends import DEFAULT_BACKEND

MACHINES = ("python-3.11", "python-3.12")

same_method = pytest.mark.skipif(
    DEFAULT_BACKEND.method_version != "76fa0cc8a1fdbc9a", reason="under a new method, earlier records are outdated"
)

ADDED_WORKLOAD = """

class Added(Classifier):
    strategies = []
    batch_size = 32
"""


def copy_of_project(folder):
    """The copy does not say which hardware it is from, so that any machine may go on measuring into it."""
    return shutil.copytree(DATA / "released", folder / "project", ignore=shutil.ignore_patterns("hardware.jsonl"))


def measurements(project):
    return {path: path.read_bytes() for path in project.glob("results/*/*/**/*.jsonl") if "aliases" not in path.parts}


def append(file, text):
    file.write_text(file.read_text() + text)
