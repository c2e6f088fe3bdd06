"""Holds a step's comparison for every variable, and selects the few that a record keeps. The host imports it too."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from distbench.core.schema import AGREEMENT, Step, Update

Key = tuple[str, int]
"""Identifies a variable by its owner, such as "weights" or "optimizer 0", and its index. Names may not be unique."""
ALL: Key = ("all weights", 0)
"""The key under which all trainable weights are compared as one vector."""

Noise = dict[int, dict[Key, float]]
"""The largest gap among the twins, by step and by variable."""

# A floor for the noise, used only to rank variables whose twins agreed exactly.
_MIN_NOISE = 1e-5

# For how many kinds of variable a record keeps the worst update of a step.
_KINDS_KEPT = 4


@dataclass(frozen=True)
class ComparedStep:
    """One step compared with the reference's, variable by variable."""

    step: int
    updates: dict[Key, tuple[str, Update]]
    """For each variable: its kind, and its update compared with the reference's."""

    @property
    def overall(self) -> Update:
        """The update of all trainable weights, taken as one vector."""
        return self.updates[ALL][1]

    @property
    def agrees(self) -> bool:
        """Whether the gap of every variable is within AGREEMENT."""
        return all(update.gap <= AGREEMENT for _, update in self.updates.values())


def with_noise(steps: Iterable[ComparedStep], noise: Noise) -> tuple[Step, ...]:
    """Adds the measured noise to each step, and reduces the step to the updates that a record keeps."""
    return tuple(_summarise_step(each, noise.get(each.step, {})) for each in steps)


def _summarise_step(compared: ComparedStep, noise: dict[Key, float]) -> Step:
    updates = {key: (kind, replace(each, noise=noise.get(key, 0.0))) for key, (kind, each) in compared.updates.items()}
    overall = updates.pop(ALL)[1]
    # A dict keeps the last value for each key, which here is the worst update of each kind.
    worst = dict(sorted(updates.values(), key=lambda item: _gap_over_noise(item[1])))
    kept = sorted(worst.values(), key=_gap_over_noise, reverse=True)[:_KINDS_KEPT]
    return Step(compared.step, overall, tuple(update for update in kept if update.gap != 0))


def _gap_over_noise(update: Update) -> float:
    excess = update.gap / max(update.noise, _MIN_NOISE)
    return math.inf if math.isnan(excess) else excess
