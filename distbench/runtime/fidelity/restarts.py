"""Single steps restarted from the reference's state, compared variable by variable.

A restart happens inside an ordinary fit(), so the step meets the same batch, callbacks and traced code as it
does in a whole training. Chaos has no time to act in one step.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from distbench.core.schema import Update
from distbench.runtime.fidelity.blocks import blocks
from distbench.runtime.fidelity.updates import ALL, Compared, Key, Noise
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import (
    TRAINABLE,
    State,
    length,
    model_variables,
    nudged,
    read_state,
    share,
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


class Restarts:
    """The reference's states around some steps, kept in a folder, and the runs that use them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.results: dict[int, Compared] = {}
        self.noise: Noise = {}

    @property
    def steps(self) -> set[int]:
        return {int(path.name) for path in self._folder.glob("*") if path.name.isdigit()}

    def capture(self, steps: Collection[int], *, jitter: float = 0.0, stop: bool = True) -> tuple[Any, Any]:
        """Callbacks that save the states, after moving the weights by `jitter` of themselves."""
        self._folder.mkdir(exist_ok=True)
        for stale in self._folder.iterdir():
            stale.unlink()
        starts: dict[int, State] = {}

        def before(step: int, model: Any) -> None:
            # An optimizer may build its variables in step 1, so every run takes that step with a fresh one.
            starts[step] = read_state(model, optimizer=step > 1)
            if jitter:
                starts[step] = nudged(starts[step], jitter)
                write_state(model, starts[step])

        def after(step: int, model: Any) -> None:
            save(self._folder / str(step), _Expected(starts.pop(step), read_state(model)))

        return around_steps(steps, before, after, stop=stop)

    def twin(self, nudge: float) -> tuple[Any, Any]:
        """Callbacks that repeat the steps from states nudged by `nudge`, and add what they see to `noise`."""

        def add_noise(compared: Compared) -> None:
            if not nudge and math.isinf(compared.overall.gap):  # only the reference overflowed, and skipped its step
                return
            noise = self.noise.setdefault(compared.step, {})
            for key, (_, update) in compared.updates.items():
                noise[key] = float(np.max([noise.get(key, 0.0), update.gap]))

        return self._replay(self.steps, functools.partial(_restart, nudge), add_noise, stop=True)

    def check(self, steps: Collection[int]) -> tuple[Any, Any]:
        """Callbacks that repeat the steps from the very same states, and put them in `results`."""
        return self._replay(steps, functools.partial(_restart, 0.0), self._keep, stop=True)

    def follow(self, steps: Collection[int]) -> tuple[Any, Any]:
        """Callbacks that compare the steps as a whole training takes them, and put them in `results`.

        One that agrees needs no restart. One that does not may only have started elsewhere, and tells nothing.
        """

        def start(step: int, model: Any, expected: State) -> State:
            return expected if step == 1 else read_state(model)

        return self._replay(steps, start, self._keep, stop=False)

    def _keep(self, compared: Compared) -> None:
        self.results[compared.step] = compared

    def _replay(
        self,
        steps: Collection[int],
        start: Callable[[int, Any, State], State],
        use: Callable[[Compared], None],
        *,
        stop: bool,
    ) -> tuple[Any, Any]:
        pending: dict[int, tuple[State, _Expected]] = {}

        def before(step: int, model: Any) -> None:
            expected = load(self._folder / str(step))
            if step == 1:
                start_from(model, expected.before)
            pending[step] = start(step, model, expected.before), expected

        def after(step: int, model: Any) -> None:
            use(Compared(step, _compare(model, *pending.pop(step))))

        return around_steps(steps, before, after, stop=stop)


def _restart(nudge: float, step: int, model: Any, expected: State) -> State:
    state = nudged(expected, nudge) if nudge else expected
    if nudge or step > 1:
        write_state(model, state)
    return state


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

    def update(self, name: str, least_scale: float = 0.0) -> Update:
        ours, theirs = math.sqrt(self.ours), math.sqrt(self.theirs)
        gap = share(math.sqrt(self.error), max(theirs, least_scale))
        return Update(name, gap, 0.0, share(ours, theirs), self.product / (ours * theirs or math.inf))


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
    present = [variable for variable in model_variables(model) if variable.key in expected.after]
    for variable in present:
        key = variable.key
        states = start.get(key, 0), variable.read(), expected.before.get(key, 0), expected.after[key]
        sums[key] = sum((_sums(*block) for block in blocks(*states)), _Sums())
        kinds[variable.kind] += sums[key]
    updates = {ALL: (TRAINABLE, kinds[TRAINABLE].update(ALL[0]))}
    for variable in present:
        kind, own = kinds[variable.kind], sums[variable.key]
        least_scale = IDLE_SHARE * math.sqrt(share(kind.theirs * own.size, kind.size))
        updates[variable.key] = variable.kind, own.update(variable.name, least_scale)
    return updates
