"""Single steps restarted from the reference's state, compared variable by variable.

A restart happens inside an ordinary fit(), so the step meets the same batch, callbacks and traced code as it
does in a whole training. Chaos has no time to act in one step.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from distbench.records.schema import Step, Update
from distbench.train.bench import load, save
from distbench.train.state import (
    TRAINABLE,
    Key,
    State,
    length,
    nudged,
    read_state,
    share,
    slots,
    start_from,
    write_state,
)

# How many steps are restarted: fewer for a large model, so that the saved states fit the budget.
MOST_STEPS = 24
FEWEST_STEPS = 6
SCRATCH_BYTES = 2 * 2**30

# A variable that barely moves is measured against this share of what its kind moved, so that a gradient
# which is zero but for rounding does not look 100% wrong.
IDLE_SHARE = 0.01

# Only for ranking variables whose twins agreed exactly; and how many kinds of variable a record keeps.
_LEAST_NOISE = 1e-5
_KINDS_KEPT = 4

_ALL: Key = ("all weights", 0)


def sample_steps(last_steps: list[int], weights: State) -> tuple[int, ...]:
    """The first steps, both sides of the first epoch's end (a partial batch), and an even spread."""
    total = last_steps[-1]
    bytes_a_step = 6 * sum(value.nbytes for value in weights.values())  # before and after, with two slots
    count = min(MOST_STEPS, max(FEWEST_STEPS, SCRATCH_BYTES // max(bytes_a_step, 1)))
    chosen = {1, 2, last_steps[0], last_steps[0] + 1}
    chosen |= {round(step) for step in np.linspace(3, total, count - len(chosen))}
    return tuple(sorted(step for step in chosen if 1 <= step <= total))


def around_steps(
    steps: Collection[int],
    before: Callable[[int, Any], None],
    after: Callable[[int, Any], None],
    *,
    stop: bool = True,
) -> tuple[Any, Any]:
    """Two callbacks, to go first and last, that call `before(step, model)` and `after(step, model)`."""

    class First(keras.callbacks.Callback):
        step = 0

        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            self.step += 1
            if self.step in steps:
                before(self.step, self.model)

    class Last(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            if first.step in steps:
                after(first.step, self.model)
            if stop and first.step >= max(steps):
                self.model.stop_training = True

    first = First()
    return first, Last()


@dataclass
class _Expected:
    before: State
    after: State
    noise: dict[Key, float] = field(default_factory=dict)


class Restarts:
    """The reference's states around some steps, kept in a folder, and the runs that use them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.results: list[Step] = []

    @property
    def steps(self) -> set[int]:
        return {int(path.name) for path in self._folder.glob("*") if path.name.isdigit()}

    def capture(self, steps: Collection[int], jitter: float) -> tuple[Any, Any]:
        """Callbacks that save the states, after moving the weights by `jitter` of themselves."""
        self._folder.mkdir(exist_ok=True)
        for stale in self._folder.iterdir():
            stale.unlink()
        starts: dict[int, State] = {}

        def before(step: int, model: Any) -> None:
            # An optimizer may build its variables in step 1, so every run takes that step with a fresh one.
            starts[step] = nudged(read_state(model, optimizer=step > 1), jitter)
            write_state(model, starts[step])

        def after(step: int, model: Any) -> None:
            save(self._folder / str(step), _Expected(starts.pop(step), read_state(model)))

        return around_steps(steps, before, after)

    def twin(self, nudge: float) -> tuple[Any, Any]:
        """Callbacks that repeat the steps from states nudged by `nudge`, and add what they see to the noise."""

        def add_noise(step: int, expected: _Expected, updates: dict[Key, tuple[str, Update]]) -> None:
            if not nudge and math.isinf(updates[_ALL][1].gap):  # only the reference overflowed, and skipped its step
                return
            for key, (_, update) in updates.items():
                expected.noise[key] = float(np.max([expected.noise.get(key, 0.0), update.gap]))
            save(self._folder / str(step), expected)

        return self._replay(self.steps, nudge, add_noise, stop=True)

    def check(self, steps: Collection[int], *, stop: bool = True) -> tuple[Any, Any]:
        """Callbacks that repeat the steps from the very same states, and add them to `results`."""

        def add_result(step: int, expected: _Expected, updates: dict[Key, tuple[str, Update]]) -> None:
            overall = updates.pop(_ALL)[1]
            worst = dict(sorted(updates.values(), key=lambda item: _excess(item[1])))  # the last of each kind
            kept = sorted(worst.values(), key=_excess, reverse=True)[:_KINDS_KEPT]
            self.results.append(Step(step, overall, tuple(update for update in kept if update.gap != 0)))

        return self._replay(steps, 0.0, add_result, stop=stop)

    def _replay(
        self,
        steps: Collection[int],
        nudge: float,
        use: Callable[[int, _Expected, dict[Key, tuple[str, Update]]], None],
        *,
        stop: bool,
    ) -> tuple[Any, Any]:
        pending: dict[int, tuple[_Expected, State]] = {}

        def before(step: int, model: Any) -> None:
            expected = load(self._folder / str(step))
            start = nudged(expected.before, nudge) if nudge else expected.before
            (start_from if step == 1 else write_state)(model, start)
            pending[step] = expected, start

        def after(step: int, model: Any) -> None:
            expected, start = pending.pop(step)
            use(step, expected, _compare(model, start, expected))

        return around_steps(steps, before, after, stop=stop)


def _excess(update: Update) -> float:
    excess = update.gap / max(update.noise, _LEAST_NOISE)
    return math.inf if math.isnan(excess) else excess


@dataclass(frozen=True)
class _Sums:
    """Sums of squares and products over a variable's elements, so that variables can be added up."""

    error: float = 0.0
    ours: float = 0.0
    theirs: float = 0.0
    product: float = 0.0
    size: int = 0

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def update(self, name: str, noise: float, least_scale: float = 0.0) -> Update:
        ours, theirs = math.sqrt(self.ours), math.sqrt(self.theirs)
        gap = share(math.sqrt(self.error), max(theirs, least_scale))
        return Update(name, gap, noise, share(ours, theirs), self.product / (ours * theirs or math.inf))


def _sums(start: Any, end: Any, expected_start: Any, expected_end: Any) -> _Sums:
    ours = np.asarray(end, "float64") - start
    theirs = np.asarray(expected_end, "float64") - expected_start
    # Storing a sum rounds it, which a small update to a large weight cannot help.
    slack = 2 * np.spacing(np.abs(expected_end)) if expected_end.dtype.kind == "f" else 0
    error = np.maximum(np.abs(ours - theirs) - slack, 0)
    return _Sums(length(error) ** 2, length(ours) ** 2, length(theirs) ** 2, float(np.sum(ours * theirs)), ours.size)


def _compare(model: Any, start: State, expected: _Expected) -> dict[Key, tuple[str, Update]]:
    """Each variable's kind and update. One that was not restored is taken to have started at zero."""
    sums = {}
    kinds: dict[str, _Sums] = defaultdict(_Sums)
    present = [slot for slot in slots(model) if slot.key in expected.after]
    for slot in present:
        key = slot.key
        sums[key] = _sums(start.get(key, 0), slot.read(), expected.before.get(key, 0), expected.after[key])
        kinds[slot.kind] += sums[key]
    updates = {_ALL: (TRAINABLE, kinds[TRAINABLE].update(_ALL[0], expected.noise.get(_ALL, 0.0)))}
    for slot in present:
        kind, own = kinds[slot.kind], sums[slot.key]
        least_scale = IDLE_SHARE * math.sqrt(share(kind.theirs * own.size, kind.size))
        updates[slot.key] = slot.kind, own.update(slot.name, expected.noise.get(slot.key, 0.0), least_scale)
    return updates
