"""Optimizers, their options and schedules. Each trains a linear model with fit(), as NumPy does beside it.

Most models run eagerly, which costs less than tracing a step for each. Under TensorFlow's replicas it costs more.
"""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...backends import on_jax
from ..examples import normal, stream
from ..formulas.optimizers import Optimizer
from ..formulas.schedules import SCHEDULES
from ..members import TABLES, Member, members
from ..table import Code
from .base import Check, Pair, Scope, batches, check, flat, from_config, nearest, tensor

BATCH, STEPS, INPUTS, OUTPUTS = 4, 5, 6, 3
DENSE, DISTINCT_TOKENS, REPEATED_TOKENS = "dense inputs", "distinct tokens", "repeated tokens"

# Under MirroredStrategy, these have probes of their own.
_PROBED_ON_REPLICAS = ("clip", "gradient_accumulation_steps", "ema_overwrite_frequency")
_WITH_ACCUMULATION = ("global_clipnorm", "ema_overwrite_frequency", "loss_scale_factor")
_SGD = Member("optimizers", "SGD", {"learning_rate": 0.05}, "gradients")


@dataclass(frozen=True, eq=False)
class Setup:
    """An optimizer to try."""

    part: str
    member: Member
    like: Member
    """The optimizer whose formula it should follow."""
    rate: Callable[[int], float] | None = None
    """The schedule's formula, if it has a schedule."""
    factors: dict[str, float] = field(default_factory=dict)
    """For each variable that has a learning rate of its own, its ratio to the others'."""

    def check(self, what: str, run: Callable[..., Pair], *more: Any, part: str = "") -> Check:
        part = part or self.part
        label = self.member.label if part == self.member.name else f"{part}: {self.member.label}"
        return Check(part, f"{label}: {what}", lambda: run(self, *more), across_stacks=True)


def checks() -> Iterator[Check]:
    for setup in _setups():
        yield setup.check("the updates, against its formula", _updates, DENSE)
        yield setup.check("the updates after saving and loading, against its formula", _reloaded)
        if setup.member.name == "LossScaleOptimizer":
            yield setup.check("the updates and the scale when a gradient is not finite", _overflow)
    for setup in [] if on_jax() else {each.part: each for each in _setups()}.values():
        if not setup.rate:
            yield setup.check("the updates in a graph, against the eager ones", _in_a_graph)
    for member in members("schedules"):
        yield check(member, "the learning rates, against its formula", _rates, across_stacks=True)


def sparse_checks() -> Iterator[Check]:
    """TensorFlow keeps an Embedding's gradient as a row for each token. Ftrl is documented to treat that otherwise."""
    for setup in {each.part: each for each in reversed(_setups())}.values():
        if setup.member.name not in ("Ftrl", "MultiOptimizer") and not setup.rate and " and " not in setup.part:
            what = "an Embedding's updates for {}, against its formula".format
            yield setup.check(what(DISTINCT_TOKENS), _updates, DISTINCT_TOKENS)
            if setup.part == setup.member.name or "clip" in setup.part:
                yield setup.check(what(REPEATED_TOKENS), _updates, REPEATED_TOKENS, part=REPEATED_TOKENS)


def checks_on_replicas(scope: Scope) -> Iterator[Check]:
    for setup in {each.part: each for each in _setups()}.values():
        if not any(each in setup.part for each in _PROBED_ON_REPLICAS):
            yield setup.check("the updates, against its formula", _updates, DENSE, scope)


@functools.cache
def _setups() -> list[Setup]:
    return list(_list_setups())


def _list_setups() -> Iterator[Setup]:
    for member in members("optimizers"):
        if member.name == "LossScaleOptimizer":
            yield Setup(member.name, member, _SGD.having(momentum=0.6))
        elif member.name == "MultiOptimizer":
            yield Setup(member.name, member, _SGD, factors={"bias": 4})
        else:
            yield Setup(member.name, member, member)
    adam = next(each for each in members("optimizers") if each.name == "Adam")
    options = dict(TABLES["optimizers"].options)
    for other in _WITH_ACCUMULATION:
        options[f"gradient_accumulation_steps and {other}"] = options["gradient_accumulation_steps"] | options[other]
    accepted = adam.build().get_config().keys()
    for part, arguments in options.items():
        if arguments.keys() <= accepted:
            yield Setup(part, adam.having(**arguments), adam.having(**arguments))
    for schedule in {each.name: each for each in members("schedules")}.values():
        member = _SGD.having(learning_rate=Code(schedule.source), weight_decay=0.1)
        yield Setup(schedule.name, member, member, functools.partial(SCHEDULES[schedule.name], **schedule.arguments))


def _problem(inputs: str) -> tuple[Any, Any, dict[str, Any]]:
    """The inputs, the targets and the initial variables."""
    y, random = normal(STEPS * BATCH, OUTPUTS), stream(inputs)
    if inputs == DENSE:
        return normal(STEPS * BATCH, INPUTS), y, {"kernel": normal(INPUTS, OUTPUTS) / 2, "bias": normal(OUTPUTS)}
    tokens = [random.choice(INPUTS, BATCH, replace=inputs == REPEATED_TOKENS) for _ in range(STEPS)]
    return np.concatenate(tokens).astype("int32"), y, {"embeddings": normal(INPUTS, OUTPUTS)}


def _model(setup: Setup, inputs: str, eagerly: bool = True) -> Any:
    if inputs == DENSE:
        model = keras.Sequential([keras.Input((INPUTS,)), keras.layers.Dense(OUTPUTS)])
    else:
        model = keras.Sequential([keras.Input((), dtype="int32"), keras.layers.Embedding(INPUTS, OUTPUTS)])
    model.set_weights(list(_problem(inputs)[2].values()))
    model.compile(setup.member.build(), "mse", run_eagerly=eagerly)
    return model


def _fit(model: Any, x: Any, y: Any) -> Any:
    """Returns the updates."""
    before = flat(model.get_weights())
    model.fit(**batches(x, y, BATCH))
    return flat(model.get_weights()) - before


def _by_formula(setup: Setup, inputs: str, fits: list[Sequence[int]], other_reading: bool) -> Any:
    """The updates of the last of several calls of fit(), each of which is given as the numbers of its batches."""
    x, y, initial = _problem(inputs)
    rows, steps = x if inputs == DENSE else np.eye(INPUTS)[x], itertools.count()
    start = {name: value.astype("float64") for name, value in initial.items()}
    optimizer = Optimizer(setup.like.name, setup.like.arguments, start, other_reading)
    for numbers in fits:
        before = flat(*optimizer.variables.values())
        for batch in (slice(each * BATCH, (each + 1) * BATCH) for each in numbers):
            matrix, *bias = optimizer.variables.values()
            error = 2 * (rows[batch] @ matrix + sum(bias) - y[batch]) / (BATCH * OUTPUTS)
            gradients = zip(initial, (rows[batch].T @ error, error.sum(0)), strict=False)
            rate = setup.rate(next(steps)) if setup.rate else setup.like.arguments["learning_rate"]
            optimizer.apply({name: each * setup.factors.get(name, 1) for name, each in gradients}, rate)
        optimizer.finish()
    return flat(*optimizer.variables.values()) - before


def _beside_formula(got: Any, setup: Setup, inputs: str, fits: list[Sequence[int]]) -> Pair:
    """The docs do not say how often a moving average is updated while accumulating, nor how an early Muon scales."""
    arguments = setup.like.arguments
    is_early_muon = setup.like.name == "Muon" and "rms_rate" not in arguments
    if is_early_muon or {"use_ema", "gradient_accumulation_steps"} <= arguments.keys():
        return got, None
    return nearest(got, [_by_formula(setup, inputs, fits, other) for other in (False, True)])


@functools.cache
def _trained(setup: Setup, inputs: str, scope: Scope) -> tuple[Any, Any]:
    """A model that has taken STEPS steps, and its updates."""
    with scope():
        model = _model(setup, inputs, eagerly=scope is contextlib.nullcontext)
    return model, _fit(model, *_problem(inputs)[:2])


def _updates(setup: Setup, inputs: str, scope: Scope = contextlib.nullcontext) -> Pair:
    return _beside_formula(_trained(setup, inputs, scope)[1], setup, inputs, [range(STEPS)])


def _in_a_graph(setup: Setup) -> Pair:
    """An optimizer creates its variables while TensorFlow traces the first step."""
    compiled = _fit(_model(setup, DENSE, eagerly=False), *_problem(DENSE)[:2])
    return compiled, _trained(setup, DENSE, contextlib.nullcontext)[1]


def _reloaded(setup: Setup) -> Pair:
    """It is saved in the middle of an accumulation and of a loss scale's growth, and then takes three more steps."""
    with tempfile.TemporaryDirectory() as folder:
        _trained(setup, DENSE, contextlib.nullcontext)[0].save(path := str(Path(folder, "model.keras")))
        loaded = keras.models.load_model(path)
    got = _fit(loaded, *(each[: 3 * BATCH] for each in _problem(DENSE)[:2]))
    return _beside_formula(got, setup, DENSE, [range(STEPS), range(3)])


def _overflow(setup: Setup) -> Pair:
    """The scale is doubled after two steps, halved in the third, which is skipped, and doubled after two more."""
    x, y, _ = _problem(DENSE)
    y[2 * BATCH] = np.inf
    model = _model(setup, DENSE)
    updates = _fit(model, x, y)
    scale = flat(model.optimizer.scale_loss(tensor(1.0))) / setup.member.arguments["initial_scale"]
    return flat(updates, scale), flat(_by_formula(setup, DENSE, [[0, 1, 3, 4]], False), 2)


def _rates(member: Member) -> Pair:
    """The schedule is rebuilt from its config first."""
    schedule, steps = from_config(member.build()), range(12)
    expected = [SCHEDULES[member.name](step, **member.arguments) for step in steps]
    return flat([schedule(tensor(step)) for step in steps]), flat(expected)
