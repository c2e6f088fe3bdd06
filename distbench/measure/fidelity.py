"""Measures fidelity on all cores. The unit of parallel work is one workload's cases on one stack."""

import contextlib
import os
import queue
import threading
from collections.abc import Iterator, Sequence

from distbench.core.errors import DistbenchError
from distbench.core.schema import Record
from distbench.core.strategies import TPU_VARIABLE, parse_strategy
from distbench.measure.job_runner import UNALTERED, Alteration
from distbench.measure.server import StackServer
from distbench.measure.workload_jobs import WorkloadJobs
from distbench.project.cases import Case
from distbench.system.machine import cores, expects_gpu, memory

JOBS_VARIABLE = "DISTBENCH_JOBS"

# Enough memory for the reference and one strategy of a small model. A larger model that runs out of memory is measured
# again, alone.
_BYTES_PER_TRAINING = 2**30

_WorkloadCases = tuple[StackServer, list[Case]]


def parallel_trainings() -> int:
    """How many trainings may run at once.

    Unless DISTBENCH_JOBS sets it, cores and memory decide. With an accelerator it is 1, because two trainings would
    compete for its memory.
    """
    if asked := os.environ.get(JOBS_VARIABLE):
        if not (asked.isdecimal() and int(asked) > 0):
            raise DistbenchError(f"{JOBS_VARIABLE} must be a whole number of at least 1, not {asked!r}")
        return int(asked)
    if expects_gpu() or os.environ.get(TPU_VARIABLE):
        return 1
    return max(min(cores(), memory() // _BYTES_PER_TRAINING - 1), 1)


def measure_fidelity(
    work: Sequence[tuple[StackServer, Case]], alteration: Alteration = UNALTERED
) -> Iterator[tuple[StackServer, Case, Record]]:
    """Measures each case on its server, and yields the records in the order in which they finish.

    A case is measured again at the end, alone, if the parallel load may have caused its failure or if it lost a worker
    on another node. A caller that stops early ends the running trainings by closing the servers.
    """
    groups: dict[tuple[StackServer, str], list[Case]] = {}
    for server, case in work:
        groups.setdefault((server, case.workload), []).append(case)
    # The longest workloads start first, so that all cores finish at about the same time.
    waiting = sorted(((server, cases) for (server, _), cases in groups.items()), key=_estimated_cost, reverse=True)
    writers = [group for group in waiting if group[1][0].may_write]
    # Workloads that may write to a fixed path share one batch, so that no two of them run at the same time.
    batches = [writers] if writers else []
    batches += [[group] for group in waiting if not group[1][0].may_write]
    thread_count = 1 if any(server.spans_nodes for server, _ in groups) else min(parallel_trainings(), len(batches))
    retry_alone: list[_WorkloadCases] = []
    for server, case, record in _in_parallel(batches, thread_count, alteration):
        may_be_from_load = thread_count > 1 and any(each.may_be_caused_by_machine for each in record.failures)
        if may_be_from_load or (server.spans_nodes and record.failure and record.failure.lost_a_worker):
            retry_alone.append((server, [case]))
        else:
            yield server, case, record
    yield from _in_parallel([retry_alone], 1, alteration)


def _estimated_cost(group: _WorkloadCases) -> tuple[int, int]:
    cases = group[1]
    return cases[0].tier.rank, sum(parse_strategy(case.strategy).replicas for case in cases)


def _in_parallel(
    batches: list[list[_WorkloadCases]], thread_count: int, alteration: Alteration
) -> Iterator[tuple[StackServer, Case, Record]]:
    """Measures the batches in threads. Each thread takes one whole batch at a time and runs it in order."""
    waiting = iter(batches)
    results: queue.SimpleQueue[tuple[StackServer, Case, Record] | Exception | None] = queue.SimpleQueue()

    def run_batches() -> None:
        try:
            for server, cases in (group for batch in waiting for group in batch):
                with contextlib.closing(WorkloadJobs(server, cases[0], alteration)) as jobs:
                    for case in cases:
                        results.put((server, case, jobs.measure(case.strategy)))
        except Exception as error:
            results.put(error)
        results.put(None)

    for _ in range(thread_count):
        threading.Thread(target=run_batches, daemon=True).start()
    for _ in range(thread_count):
        while result := results.get():
            if isinstance(result, Exception):
                raise result
            yield result
