"""Holds the workers of one job against each other, and makes one result of theirs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from distbench.core.schema import Output, Peer, Spread, Timing
from distbench.runtime.fidelity.updates import Compared
from distbench.runtime.tasks import Sketch, TrainedRun


def combine(values: Sequence[Any]) -> object:
    first, *others = values
    if not others:
        return first
    if isinstance(first, TrainedRun):
        peers = tuple(
            Peer(worker, tuple(epoch.figures for epoch in each.run.epochs), each.run.evaluated)
            for worker, each in enumerate(others, 1)
        )
        spreads = list(_spreads([each.sketches for each in values]))
        return replace(first, run=replace(first.run, peers=peers, spreads=(*spreads[:1], *spreads[1:][-1:])))
    if isinstance(first, Timing):
        return replace(first, peak_bytes=max(each.peak_bytes for each in values))
    if isinstance(first, tuple):
        return tuple(max(alike, key=_wrongness) for alike in zip(*values, strict=False))
    return first


def _wrongness(result: Output | Compared) -> float:
    gap = result.gap if isinstance(result, Output) else result.overall.gap
    return math.inf if math.isnan(gap) else gap


def _spreads(sketches: list[tuple[Sketch, ...]]) -> Iterator[Spread]:
    """Equal weights have equal projections, and other weights nearly never do."""
    for first, *others in zip(*sketches, strict=False):
        apart = [
            (math.dist(ours, theirs), name)
            for other in others
            for (name, ours), (_, theirs) in zip(first.variables, other.variables, strict=True)
            if repr(ours) != repr(theirs)  # NaN on both is no disagreement
        ]
        if apart:
            size = math.hypot(*(distance for distance, _ in apart)) / math.sqrt(len(others))
            yield Spread(first.step, size / first.moved if first.moved else math.inf, max(apart)[1])
