"""Measures fidelity on all cores: each workload of each stack is one piece of work."""

import contextlib
import os
import queue
import threading
from collections.abc import Iterator, Sequence

from distbench.errors import DistbenchError
from distbench.measure.cases import WorkloadJobs
from distbench.measure.causes import has_outside_cause, lost_touch
from distbench.measure.suite import Case
from distbench.measure.worker import Worker
from distbench.records.schema import Record
from distbench.stacks.machine import cores, expects_gpu, memory
from distbench.strategies import TPU_VARIABLE, parse_strategy

JOBS_VARIABLE = "DISTBENCH_JOBS"

# For a reference and a strategy of a small model. A larger one that runs out is measured again, alone.
_BYTES_A_LANE = 2**30

_Piece = tuple[Worker, list[Case]]


def lanes() -> int:
    """How many trainings run at once. Two would fight over an accelerator's memory."""
    if asked := os.environ.get(JOBS_VARIABLE):
        if not (asked.isdecimal() and int(asked) > 0):
            raise DistbenchError(f"{JOBS_VARIABLE} must be a whole number of at least 1, not {asked!r}")
        return int(asked)
    if expects_gpu() or os.environ.get(TPU_VARIABLE):
        return 1
    return max(min(cores(), memory() // _BYTES_A_LANE - 1), 1)


def measure_fidelity(work: Sequence[tuple[Worker, Case]]) -> Iterator[tuple[Worker, Case, Record]]:
    """In the order of finishing. If it is left early, closing the workers ends what is still running."""
    pieces: dict[tuple[Worker, str], list[Case]] = {}
    for worker, case in work:
        pieces.setdefault((worker, case.workload), []).append(case)
    # The longest first, so that the cores finish together.
    waiting = sorted(((worker, cases) for (worker, _), cases in pieces.items()), key=_size, reverse=True)
    writers = [piece for piece in waiting if piece[1][0].may_write]
    batches = [writers] * bool(writers) + [[piece] for piece in waiting if not piece[1][0].may_write]
    count = 1 if any(worker.spans_nodes for worker, _ in pieces) else min(lanes(), len(batches))
    again: list[_Piece] = []
    for worker, case, record in _in_parallel(batches, count):
        crowded = count > 1 and any(map(has_outside_cause, (record.failure, record.reference_failure)))
        if crowded or (worker.spans_nodes and lost_touch(record.failure)):
            again.append((worker, [case]))
        else:
            yield worker, case, record
    yield from _in_parallel([again], 1)


def _size(piece: _Piece) -> tuple[int, int]:
    cases = piece[1]
    return cases[0].tier.rank, sum(parse_strategy(case.strategy).replicas for case in cases)


def _in_parallel(batches: list[list[_Piece]], count: int) -> Iterator[tuple[Worker, Case, Record]]:
    waiting = iter(batches)
    results: queue.SimpleQueue[tuple[Worker, Case, Record] | Exception | None] = queue.SimpleQueue()

    def lane() -> None:
        try:
            for worker, cases in (piece for batch in waiting for piece in batch):
                with contextlib.closing(WorkloadJobs(worker, cases[0])) as jobs:
                    for case in cases:
                        results.put((worker, case, jobs.measure(case.strategy)))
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
