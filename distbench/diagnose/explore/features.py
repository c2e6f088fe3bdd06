"""What a candidate is made of. The classes of Keras's API come from the stack, and the options are listed here."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from distbench.diagnose.explore.calls import keywords

# A candidate's input is a sequence of this shape, or as many tokens, and it has this many outputs. The sweep's members
# are made for the same sizes.
SEQUENCE, VOCABULARY, OUTPUTS = (5, 4), 7, 4


class Slot(StrEnum):
    """A place in a workload that a feature can fill.

    Each row gives its name, the chance that a candidate fills it, and the most features that it holds. A candidate gets
    about nine features, so that one training tests dozens of pairs.
    """

    chance: float
    capacity: int

    INPUT = "model input", 0.55
    OUTPUT = "model output", 0.35
    LAYER = "layer", 0.65, 2
    STRUCTURE = "structure", 0.35
    REGULARIZER = "regularizer", 0.3
    CONSTRAINT = "constraint", 0.3
    OPTIMIZER = "optimizer", 0.9
    OPTIMIZER_OPTION = "optimizer option", 0.45, 2
    SCHEDULE = "schedule", 0.3
    LOSS = "loss", 0.7
    LOSS_OPTION = "loss option", 0.2
    METRIC = "metric", 0.6, 2
    WEIGHTS = "weights", 0.5
    COMPILE_OPTION = "compile option", 0.15
    CALLBACK = "callback", 0.4
    FIT_OPTION = "fit option", 0.4
    SOURCE = "kind of input", 0.25
    LAST_BATCH = "last batch", 0.2
    PRECISION = "precision", 0.15
    # A candidate is trained in several ways, so these two are drawn apart from the others.
    STRATEGY = "strategy", 0.0
    LAW = "law", 0.0

    def __new__(cls, name: str, chance: float, capacity: int = 1) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.chance, member.capacity = name, chance, capacity
        return member

    @property
    def any(self) -> str:
        """The word that every feature in this slot has."""
        return f"any {self}"


class Targets(StrEnum):
    """The forms that a candidate's outputs and targets can have. It takes the first that all its features accept."""

    REAL = "real"
    ONE_HOT = "one-hot"
    BINARY = "binary"
    POSITIVE = "positive"
    LABELS = "labels"


@dataclass(frozen=True)
class Feature:
    name: str
    """What Keras calls it, or else what the built-in workloads call it in their `features`."""
    slot: Slot
    source: str = ""
    """A Python expression, the keyword arguments of an option, or a part of a strategy's name."""
    also: tuple[str, ...] = ()
    """Other words for it, by which listed faults and other features refer to it."""
    needs: tuple[str, ...] = ()
    """Words that the other features must all supply."""
    excludes: tuple[str, ...] = ()
    """Words that no other feature may have."""
    targets: tuple[Targets, ...] = tuple(Targets)
    call: str = "(x)"
    """For a layer, what follows `source` to apply it."""
    takes: tuple[int, ...] = SEQUENCE
    gives: tuple[int, ...] = SEQUENCE
    """For a layer, the shape of one example of its output. `takes` is that of its input."""
    from_api: bool = False
    """Whether `source` builds one of Keras's classes, with arguments that shrinking may take away."""

    @functools.cached_property
    def words(self) -> frozenset[str]:
        """All that `needs`, `excludes` and the triggers of a fault may call it by."""
        return frozenset([self.name, self.slot.any, *self.also, *(keywords(self.source) if self.from_api else ())])


Combination = tuple[Feature, ...]


def words_of(features: Iterable[Feature]) -> set[str]:
    return {word for each in features for word in each.words}


def in_slot(features: Iterable[Feature], *slots: Slot) -> Combination:
    return tuple(each for each in features if each.slot in slots)


def of_workload(features: Iterable[Feature]) -> Combination:
    """The features without the strategy and the law."""
    return tuple(each for each in features if each.slot not in (Slot.STRATEGY, Slot.LAW))


def targets_of(features: Sequence[Feature]) -> Targets | None:
    return next((each for each in Targets if all(each in feature.targets for feature in features)), None)


def is_valid(features: Sequence[Feature]) -> bool:
    """Whether the features fit into one workload."""
    words = [each.words for each in features]
    for index, feature in enumerate(features):
        others = set[str]().union(*words[:index], *words[index + 1 :])
        if not others.issuperset(feature.needs) or not others.isdisjoint(feature.excludes):
            return False
    is_distinct = len({each.name for each in features}) == len(features)
    has_room = all(len(in_slot(features, each.slot)) <= each.slot.capacity for each in features)
    return is_distinct and has_room and targets_of(features) is not None
