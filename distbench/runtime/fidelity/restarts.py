"""Single steps restarted from the reference's state, compared variable by variable.

A restart happens inside an ordinary fit(), so the step meets the same batch, callbacks and traced code as it
does in a whole training. Rounding errors, which can grow chaotically over many steps, stay small within one.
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
from distbench.runtime.fidelity.updates import ALL, ComparedStep, Key, Noise
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import (
    TRAINABLE,
    State,
    l2_norm,
    model_variables,
    nudged,
    read_state,
    safe_ratio,
    start_from,
    write_state,
)

# How many steps are restarted: fewer for a large model, so that the saved states fit the budget.
MAX_STEPS = 24
MIN_STEPS = 6
SCRATCH_BYTES = 2 * 2**30

# The gap of a variable that barely moves is measured against this share of the usual update for its kind of variable.
# Otherwise a gradient that is zero except for rounding would look 100% wrong.
IDLE_SHARE = 0.01


def sample_steps(last_steps: list[int], weights: State) -> tuple[int, ...]:
    """Chooses the steps to restart, given the last step of each epoch.

    They are the first two, the two around the end of the first epoch (where a batch may be partial), and evenly spaced
    others.
    """
    total = last_steps[-1]
    # A step saves two states, before and after. Each has the weights and, typically, two optimizer slots for each.
    bytes_per_step = 6 * sum(value.nbytes for value in weights.values())
    count = min(MAX_STEPS, max(MIN_STEPS, SCRATCH_BYTES // max(bytes_per_step, 1)))
    chosen = {1, 2, last_steps[0], last_steps[0] + 1}
    chosen |= {round(step) for step in np.linspace(3, total, count - len(chosen))}
    return tuple(sorted(step for step in chosen if 1 <= step <= total))


def around_steps(
    steps: Collection[int],
    before: Callable[[int, Any], None],
    after: Callable[[int, Any], None],
    *,
    stop: bool = True,
    taken: int = 0,
) -> tuple[Any, Any]:
    """Returns two callbacks that call `before(step, model)` and `after(step, model)` at each of the given steps.

    They belong first and last in the list of callbacks. With `stop`, training ends after the last of the steps.
    `taken` is the number of steps that an earlier process has taken.
    """

    class First(keras.callbacks.Callback):
        step = taken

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
class _SavedStep:
    """The reference's state before and after one step."""

    before: State
    after: State


class Restarts:
    """A folder with the reference's states around some steps, and the callbacks that save or repeat those steps."""

    def __init__(self, folder: Path, taken: int = 0) -> None:
        """`taken` is the number of steps that an earlier process has taken. They cannot be repeated."""
        self.folder, self._taken = folder, taken
        self.results: dict[int, ComparedStep] = {}
        self.noise: Noise = {}

    @property
    def steps(self) -> set[int]:
        """The steps whose states are in the folder, and that this process can take."""
        saved = (int(path.name) for path in self.folder.glob("*") if path.name.isdigit())
        return {step for step in saved if step > self._taken}

    def capture(self, steps: Collection[int], *, jitter: float = 0.0, stop: bool = True) -> tuple[Any, Any]:
        """Returns callbacks that save the states around these steps, in place of any that were saved before.

        With `jitter`, each weight is first moved by that share of its value.
        """
        self.folder.mkdir(exist_ok=True)
        for stale in self.folder.iterdir():
            stale.unlink()
        starts: dict[int, State] = {}

        def before(step: int, model: Any) -> None:
            # An optimizer may build its variables in step 1, so every run takes that step with a fresh one.
            starts[step] = read_state(model, optimizer=step > 1)
            if jitter:
                starts[step] = nudged(starts[step], jitter)
                write_state(model, starts[step])

        def after(step: int, model: Any) -> None:
            save(self.folder / str(step), _SavedStep(starts.pop(step), read_state(model)))

        return around_steps(steps, before, after, stop=stop)

    def measure_noise(self, nudge: float) -> tuple[Any, Any]:
        """Returns callbacks that restart all saved steps from nudged weights, and add the gaps to `noise`."""

        def add_noise(compared: ComparedStep) -> None:
            # Leave out a step that the reference skipped because it overflowed, while the float32 twin did not.
            if not nudge and math.isinf(compared.overall.gap):
                return
            noise = self.noise.setdefault(compared.step, {})
            for key, (_, update) in compared.updates.items():
                noise[key] = float(np.max([noise.get(key, 0.0), update.gap]))

        return self._replay(self.steps, functools.partial(_restart, nudge), add_noise, stop=True)

    def restart_and_compare(self, steps: Collection[int]) -> tuple[Any, Any]:
        """Returns callbacks that restart the steps from exactly the saved states, and put the outcome in `results`."""
        return self._replay(steps, functools.partial(_restart, 0.0), self._store_result, stop=True)

    def compare_without_restart(self, steps: Collection[int]) -> tuple[Any, Any]:
        """Returns callbacks that compare the steps during a whole training, without restarting them.

        The outcome goes into `results`. A step that agrees needs no restart. One that does not agree proves nothing,
        since it may merely have started from different weights.
        """

        def start(step: int, model: Any, expected: State) -> State:
            return expected if step == 1 else read_state(model)

        return self._replay(steps, start, self._store_result, stop=False)

    def _store_result(self, compared: ComparedStep) -> None:
        self.results[compared.step] = compared

    def _replay(
        self,
        steps: Collection[int],
        start: Callable[[int, Any, State], State],
        on_result: Callable[[ComparedStep], None],
        *,
        stop: bool,
    ) -> tuple[Any, Any]:
        """Returns callbacks that compare each of the steps with the saved one, and pass the comparison to `on_result`.

        `start(step, model, saved_state)` runs before the step, and returns the state that the step starts from.
        """
        pending: dict[int, tuple[State, _SavedStep]] = {}

        def before(step: int, model: Any) -> None:
            expected = load(self.folder / str(step))
            if step == 1:
                start_from(model, expected.before)
            pending[step] = start(step, model, expected.before), expected

        def after(step: int, model: Any) -> None:
            on_result(ComparedStep(step, _compare(model, *pending.pop(step))))

        return around_steps(steps, before, after, stop=stop, taken=self._taken)


def _restart(nudge: float, step: int, model: Any, expected: State) -> State:
    """Gives the model the saved state, nudged if `nudge` is not 0, and returns that state.

    At step 1 without a nudge nothing is written, since `start_from` has already set the weights.
    """
    state = nudged(expected, nudge) if nudge else expected
    if nudge or step > 1:
        write_state(model, state)
    return state


@dataclass(frozen=True)
class _Sums:
    """Sums over a variable's elements, from which an `Update` is computed. Those of several variables can be added."""

    squared_error: float = 0.0
    squared_update: float = 0.0
    squared_reference: float = 0.0
    dot_product: float = 0.0
    size: int = 0

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def update(self, name: str, min_scale: float = 0.0) -> Update:
        """Returns the comparison. Its gap is relative to the larger of the expected update and `min_scale`."""
        update_norm, reference_norm = math.sqrt(self.squared_update), math.sqrt(self.squared_reference)
        gap = safe_ratio(math.sqrt(self.squared_error), max(reference_norm, min_scale))
        return Update(
            name,
            gap,
            0.0,
            safe_ratio(update_norm, reference_norm),
            self.dot_product / (update_norm * reference_norm or math.inf),
        )


def _block_sums(start: Any, end: Any, expected_start: Any, expected_end: Any) -> _Sums:
    update = np.asarray(end, "float64") - start
    expected = np.asarray(expected_end, "float64") - expected_start
    # Adding an update to a weight rounds the result. For a small update to a large weight that error is unavoidable, so
    # it is not counted.
    slack = 2 * np.spacing(np.abs(expected_end)) if expected_end.dtype.kind == "f" else 0
    error = np.maximum(np.abs(update - expected) - slack, 0)
    return _Sums(
        l2_norm(error) ** 2, l2_norm(update) ** 2, l2_norm(expected) ** 2, float(np.sum(update * expected)), update.size
    )


def _compare(model: Any, start: State, expected: _SavedStep) -> dict[Key, tuple[str, Update]]:
    """Compares the model's last step with the saved one, and returns each variable's kind and update.

    A variable that is missing from a starting state, such as a slot that is built in step 1, counts as starting at
    zero.
    """
    sums = {}
    sums_by_kind: dict[str, _Sums] = defaultdict(_Sums)
    present = [variable for variable in model_variables(model) if variable.key in expected.after]
    for variable in present:
        key = variable.key
        states = start.get(key, 0), variable.read(), expected.before.get(key, 0), expected.after[key]
        sums[key] = sum((_block_sums(*block) for block in blocks(*states)), _Sums())
        sums_by_kind[variable.kind] += sums[key]
    updates = {ALL: (TRAINABLE, sums_by_kind[TRAINABLE].update(ALL[0]))}
    for variable in present:
        kind_sums, own_sums = sums_by_kind[variable.kind], sums[variable.key]
        min_scale = IDLE_SHARE * math.sqrt(safe_ratio(kind_sums.squared_reference * own_sums.size, kind_sums.size))
        updates[variable.key] = variable.kind, own_sums.update(variable.name, min_scale)
    return updates
