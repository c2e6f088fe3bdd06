"""Reduces the examples that reached a training's steps to the figures that a record keeps."""

import statistics

from distbench.core.observations import InputEpoch, RealInput
from distbench.runtime.tasks import Arrivals

# With fewer batches, a shuffle of whole batches could leave them in their order by chance.
_FEWEST_BATCHES_TO_COMPARE = 8


def summarise(arrivals: Arrivals) -> RealInput:
    epochs = tuple(InputEpoch(each.batches, len(each.examples), len(set(each.examples))) for each in arrivals.epochs)
    if len(epochs) < 2 or min(each.batches for each in epochs) < _FEWEST_BATCHES_TO_COMPARE:
        return RealInput(epochs, arrivals.leeway, arrivals.traces)
    first, second = ({example: at for at, example in enumerate(each.examples)} for each in arrivals.epochs[:2])
    moves = [abs(at - first[example]) / epochs[0].examples for example, at in second.items() if example in first]
    renewed = 1 - len(moves) / len(second) if second else None
    mixed = statistics.fmean(moves) if 2 * len(moves) > len(second) else None
    return RealInput(epochs, arrivals.leeway, arrivals.traces, renewed, mixed)
