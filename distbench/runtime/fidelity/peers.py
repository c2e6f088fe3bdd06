"""Compares the results of one job's workers with each other, and combines them into one result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from distbench.core.schema import Output, Peer, ReplicaSpread, Timing
from distbench.runtime.fidelity.spreads import worth_keeping
from distbench.runtime.fidelity.updates import ComparedStep
from distbench.runtime.tasks import ArrivedEpoch, SeenAsItIs, Sketch, TrainedRun, UnaidedRun


def combine(values: Sequence[Any]) -> object:
    """Combines the results that the workers gave for one task, listed in the order of the workers.

    A training gets the other workers' figures, and the signs that their weights differ. A timing gets the
    largest peak memory, and the real input the examples of all workers.
    For each compared step or output, the worst worker's is kept. Any other result is the first
    worker's.
    """
    first, *others = values
    if not others:
        return first
    if isinstance(first, TrainedRun):
        peers = tuple(
            Peer(worker, tuple(epoch.figures for epoch in each.run.epochs), each.run.evaluated)
            for worker, each in enumerate(others, 1)
        )
        spreads = list(_spreads([each.sketches for each in values]))
        return replace(first, run=replace(first.run, peers=peers, spreads=worth_keeping(spreads)))
    if isinstance(first, UnaidedRun):
        return replace(first, spread=next(_spreads([(each.sketch,) for each in values]), None))
    if isinstance(first, SeenAsItIs) and first.arrivals:
        epochs = tuple(
            ArrivedEpoch(same[0].batches, tuple(example for each in same for example in each.examples))
            for same in zip(*(each.arrivals.epochs for each in values), strict=False)
        )
        return replace(first, arrivals=replace(first.arrivals, epochs=epochs))
    if isinstance(first, Timing):
        return replace(first, peak_bytes=max(each.peak_bytes for each in values))
    if isinstance(first, tuple):
        return tuple(max(across_workers, key=_gap_of) for across_workers in zip(*values, strict=False))
    return first


def _gap_of(result: Output | ComparedStep) -> float:
    gap = result.gap if isinstance(result, Output) else result.overall.gap
    return math.inf if math.isnan(gap) else gap


def _spreads(sketches: list[tuple[Sketch, ...]]) -> Iterator[ReplicaSpread]:
    """Yields a Spread for each step at which the workers' weights differ.

    It compares projections: equal weights have equal ones, and different weights almost never do.
    """
    for first, *others in zip(*sketches, strict=False):
        distances = [
            (math.dist(on_first, on_other), name)
            for other in others
            for (name, on_first), (_, on_other) in zip(first.variables, other.variables, strict=True)
            if repr(on_first) != repr(on_other)  # repr() makes NaN equal to NaN
        ]
        if distances:
            size = math.hypot(*(distance for distance, _ in distances)) / math.sqrt(len(others))
            yield ReplicaSpread(first.step, size / first.moved if first.moved else math.inf, max(distances)[1])
