"""A step's updates, variable by variable, and the few of them that a record keeps. It needs no TensorFlow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from distbench.core.schema import AGREEMENT, Step, Update

Key = tuple[str, int]
"""A variable's owner and position. Names need not be unique."""
ALL: Key = ("all weights", 0)

Noise = dict[int, dict[Key, float]]
"""By step and variable."""

# Only for ranking variables whose twins agreed exactly; and how many kinds of variable a record keeps.
_LEAST_NOISE = 1e-5
_KINDS_KEPT = 4


@dataclass(frozen=True)
class Compared:
    step: int
    updates: dict[Key, tuple[str, Update]]
    """Each variable's kind, and its update against the reference's."""

    @property
    def overall(self) -> Update:
        return self.updates[ALL][1]

    @property
    def agrees(self) -> bool:
        return all(update.gap <= AGREEMENT for _, update in self.updates.values())


def with_noise(steps: Iterable[Compared], noise: Noise) -> tuple[Step, ...]:
    return tuple(_step(each, noise.get(each.step, {})) for each in steps)


def _step(compared: Compared, noise: dict[Key, float]) -> Step:
    updates = {key: (kind, replace(each, noise=noise.get(key, 0.0))) for key, (kind, each) in compared.updates.items()}
    overall = updates.pop(ALL)[1]
    worst = dict(sorted(updates.values(), key=lambda item: _excess(item[1])))  # the last of each kind
    kept = sorted(worst.values(), key=_excess, reverse=True)[:_KINDS_KEPT]
    return Step(compared.step, overall, tuple(update for update in kept if update.gap != 0))


def _excess(update: Update) -> float:
    excess = update.gap / max(update.noise, _LEAST_NOISE)
    return math.inf if math.isnan(excess) else excess
