"""Measures fidelity on all cores: each workload of each stack is one piece of work."""

import contextlib
import os
import queue
import threading
from collections.abc import Iterator, Sequence

from distbench.core.errors import DistbenchError
from distbench.core.schema import Record
from distbench.core.strategies import TPU_VARIABLE, parse_strategy
from distbench.measure.server import StackServer
from distbench.measure.workload_jobs import WorkloadJobs
from distbench.project.cases import Case
from distbench.system.machine import cores, expects_gpu, memory

JOBS_VARIABLE = "DISTBENCH_JOBS"

# For a reference and a strategy of a small model. A larger one that runs out is measured again, alone.
_BYTES_A_LANE = 2**30

_Piece = tuple[StackServer, list[Case]]


def lanes() -> int:
    """How many trainings run at once. Two would fight over an accelerator's memory."""
    if asked := os.environ.get(JOBS_VARIABLE):
        if not (asked.isdecimal() and int(asked) > 0):
            raise DistbenchError(f"{JOBS_VARIABLE} must be a whole number of at least 1, not {asked!r}")
        return int(asked)
    if expects_gpu() or os.environ.get(TPU_VARIABLE):
        return 1
    return max(min(cores(), memory() // _BYTES_A_LANE - 1), 1)


def measure_fidelity(work: Sequence[tuple[StackServer, Case]]) -> Iterator[tuple[StackServer, Case, Record]]:
    """In the order of finishing. If it is left early, closing the workers ends what is still running."""
    pieces: dict[tuple[StackServer, str], list[Case]] = {}
    for server, case in work:
        pieces.setdefault((server, case.workload), []).append(case)
    # The longest first, so that the cores finish together.
    waiting = sorted(((server, cases) for (server, _), cases in pieces.items()), key=_size, reverse=True)
    writers = [piece for piece in waiting if piece[1][0].may_write]
    batches = [writers] * bool(writers) + [[piece] for piece in waiting if not piece[1][0].may_write]
    count = 1 if any(server.spans_nodes for server, _ in pieces) else min(lanes(), len(batches))
    again: list[_Piece] = []
    for server, case, record in _in_parallel(batches, count):
        crowded = count > 1 and any(each.may_be_the_machines for each in record.failures)
        if crowded or (server.spans_nodes and record.failure and record.failure.lost_a_worker):
            again.append((server, [case]))
        else:
            yield server, case, record
    yield from _in_parallel([again], 1)


def _size(piece: _Piece) -> tuple[int, int]:
    cases = piece[1]
    return cases[0].tier.rank, sum(parse_strategy(case.strategy).replicas for case in cases)


def _in_parallel(batches: list[list[_Piece]], count: int) -> Iterator[tuple[StackServer, Case, Record]]:
    waiting = iter(batches)
    results: queue.SimpleQueue[tuple[StackServer, Case, Record] | Exception | None] = queue.SimpleQueue()

    def lane() -> None:
        try:
            for server, cases in (piece for batch in waiting for piece in batch):
                with contextlib.closing(WorkloadJobs(server, cases[0])) as jobs:
                    for case in cases:
                        results.put((server, case, jobs.measure(case.strategy)))
        except Exception as error:
            results.put(error)
        results.put(None)

    for _ in range(count):
        threading.Thread(target=lane, daemon=True).start()
    for _ in range(count):
        while result := results.get():
            if isinstance(result, Exception):
                raise result
            yield result
