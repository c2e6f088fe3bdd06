"""Tells which records from different backends describe the same workload.

A record's version covers both the workload's code and the backend's method, so the versions alone cannot tell.
"""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from distbench.backends import BACKENDS, DEFAULT_BACKEND
from distbench.core.errors import WorkloadError
from distbench.core.stack_names import backend_name
from distbench.judge.outcome import Outcome
from distbench.project.sources import suite_files
from distbench.project.versions import workload_versions
from distbench.store.recognition import possible_workloads
from distbench.system.paths import builtin_dir


def counterpart_versions(outcomes: Iterable[Outcome], own_files: Sequence[Path]) -> dict[str, str]:
    """For the versions from other backends, the version that the same code has on the default backend.

    Only a workload that is built in or lies in `own_files`, and is still as it was measured, has one.
    """
    measured: dict[str, set[str]] = {}
    for each in outcomes:
        if backend_name(each.stack) != DEFAULT_BACKEND.name:
            measured.setdefault(each.workload, set()).add(each.version)
    methods = dict.fromkeys(each.method_version for each in (DEFAULT_BACKEND, *BACKENDS))
    found: dict[str, str] = {}
    for file in [*suite_files(builtin_dir()), *own_files] if measured else ():
        with contextlib.suppress(WorkloadError):  # a user's file may be gone, or no longer parse
            for workload in possible_workloads(file, set(measured)):
                default, *others = workload_versions(file, workload, methods)
                found |= dict.fromkeys(measured[workload].intersection(others), default)
    return found
