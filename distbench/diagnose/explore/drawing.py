"""Draws the candidates. Each depends only on the seed, its number and the features that there are."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from distbench.core.strategies import SINGLE
from distbench.diagnose.explore.features import Combination, Feature, Slot, in_slot, is_valid

# How many ways to train a candidate are drawn of each sort. Those that are known to fail are passed over later.
_WAYS_DRAWN = 6


@dataclass(frozen=True)
class Candidate:
    features: Combination
    """The workload's features. They include no strategy and no law."""
    strategies: tuple[Combination, ...]
    laws: tuple[Combination, ...]
    laws_under_strategies: tuple[Combination, ...]


def draw(features: Sequence[Feature], seed: int, number: int) -> Candidate:
    generator = random.Random(f"{seed}/{number}")
    chosen: list[Feature] = []
    for slot in Slot:
        for _ in range(slot.capacity):
            if generator.random() >= slot.chance:
                break
            offered = list(in_slot(features, slot))
            generator.shuffle(offered)
            if fitting := next((each for each in offered if is_valid([*chosen, each])), None):
                chosen.append(fitting)
    strategies = generator.choices(in_slot(features, Slot.STRATEGY), k=_WAYS_DRAWN)
    laws = [each for each in in_slot(features, Slot.LAW) if is_valid([*chosen, each])]
    # Few candidates meet the needs of a law, so such a law is more likely to come first when one does.
    laws.sort(key=lambda each: generator.random() / (3 if each.needs else 1))
    paired = zip(generator.sample(strategies, len(strategies)), generator.choices(laws, k=_WAYS_DRAWN), strict=True)
    return Candidate(
        tuple(chosen),
        tuple(dict.fromkeys((each,) for each in strategies)),
        tuple((each,) for each in laws),
        tuple(each for each in dict.fromkeys(paired) if is_valid([*chosen, *each])),
    )


def strategy_name(features: Combination) -> str:
    """The name of the strategy that trains a combination, such as `mirrored-2+bf16+reload`."""
    kind = next((each.source for each in in_slot(features, Slot.STRATEGY)), SINGLE)
    return "+".join([kind, *(each.source for slot in (Slot.PRECISION, Slot.LAW) for each in in_slot(features, slot))])
