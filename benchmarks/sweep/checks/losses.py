"""Losses, regularizers and constraints."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from ...backends import on_jax
from ..examples import normal, sample_weights, targets_and_predictions
from ..formulas.losses import LOSSES, numerical_gradient, reduce
from ..formulas.weights import CONSTRAINTS, REGULARIZERS
from ..members import TABLES, Member, first_members, members
from .base import Check, Pair, WithMask, check, flat, from_config, gradient, tensor, traced

ROWS, SEQUENCES = (8,), (3, 5)


def checks() -> Iterator[Check]:
    for member in members("losses"):
        has_sequences = member.takes not in ("embeddings", "transcripts") and not member.couples_examples
        shape = SEQUENCES if has_sequences else ROWS
        yield check(member, "the loss, against its formula", _value, ROWS, across_stacks=True)
        yield check(member, "the gradient, against its formula", _gradient, shape, across_stacks=True)
        yield check(member, "the loss after rebuilding it from its config", _rebuilt, shape)
        if member.takes != "embeddings" and "q" not in member.arguments:  # the gradient of p**q is infinite at 0
            yield check(member, "the loss and gradient of extreme predictions are finite", _extreme)
        if has_sequences:
            yield check(member, "the loss of masked sequences, against its formula", _value, shape, True)
    for member in [] if on_jax() else first_members(members("losses")):
        yield check(member, "the loss in a graph, against the eager one", _in_a_graph)
    squared = next(each for each in members("losses") if each.name == "MeanSquaredError")
    for reduction in _reductions():
        for masked in (False, True):
            member = squared.having(reduction=reduction)
            name = f"reduction: {member.label} {'with' if masked else 'without'} a mask, against its formula"
            yield Check("reduction", name, check(member, "", _value, SEQUENCES, masked).run, across_stacks=True)
    for member in members("regularizers"):
        yield check(member, "the penalty and its gradient, against its formula", _penalty, across_stacks=True)
    for member in members("constraints"):
        yield check(member, "the constrained weights, against its formula", _constrained, across_stacks=True)


def _reductions() -> list[str]:
    """Those that this Keras accepts."""
    accepted = []
    for reduction in TABLES["losses"].options["reduction"]:
        try:
            keras.losses.MeanSquaredError(reduction=reduction)
        except ValueError:
            continue
        accepted.append(reduction)
    return accepted


def classes_on_own_axis(member: Member, array: Any, positions: int) -> Any:
    """Moves the classes to the member's `axis`. Labels have no such axis, and stay as they are."""
    return np.moveaxis(array, -1, member.arguments.get("axis", -1)) if array.ndim > positions else array


class _Problem:
    """Weighted examples for a loss, which Keras and the formula can both evaluate."""

    def __init__(self, member: Member, shape: tuple[int, ...], masked: bool = False) -> None:
        self.member, self.shape = member, shape
        self.y, self.p = targets_and_predictions(member.takes, member.arguments, *shape)
        self.arguments = {name: value for name, value in member.arguments.items() if name != "reduction"}
        is_scalar = member.couples_examples and member.takes == "binary"
        self.weights = None if is_scalar else sample_weights(*shape)
        self.mask = normal(*shape) > -0.5 if masked else None

    def arranged(self, array: Any) -> Any:
        return classes_on_own_axis(self.member, array, len(self.shape))

    def by_keras(self, loss: Any, p: Any) -> Any:
        weights = None if self.weights is None else tensor(self.weights)
        return loss(tensor(self.arranged(self.y)), p if self.mask is None else WithMask(self.mask)(p), weights)

    def by_formula(self, p: Any) -> Any:
        counted = True if self.mask is None else self.mask
        if "ignore_class" in self.arguments:
            counted = counted & (self.y != self.arguments["ignore_class"])
        losses = LOSSES[self.member.name](self.y, p.astype("float64"), **self.arguments)
        weights = 1 if self.weights is None else self.weights
        return reduce(losses, weights, counted, self.member.arguments.get("reduction", "mean"))


def _value(member: Member, shape: tuple[int, ...], masked: bool = False) -> Pair:
    problem = _Problem(member, shape, masked)
    got = problem.by_keras(member.build(), tensor(problem.arranged(problem.p)))
    return flat(got), flat(problem.by_formula(problem.p))


def _gradient(member: Member, shape: tuple[int, ...]) -> Pair:
    problem = _Problem(member, shape)
    got = gradient(lambda p: problem.by_keras(member.build(), p), problem.arranged(problem.p))
    return flat(got), flat(problem.arranged(numerical_gradient(problem.by_formula, problem.p)))


def _rebuilt(member: Member, shape: tuple[int, ...]) -> Pair:
    problem, loss = _Problem(member, shape), member.having(reduction="sum").build()
    return tuple(
        flat(problem.by_keras(each, tensor(problem.arranged(problem.p)))) for each in (from_config(loss), loss)
    )


def _in_a_graph(member: Member) -> Pair:
    problem, loss = _Problem(member, ROWS), member.build()
    return flat(traced(loss, problem.y, problem.p)), flat(loss(tensor(problem.y), tensor(problem.p)))


def _extreme(member: Member) -> Pair:
    """Probabilities of exactly 0 and 1, as a saturated softmax gives, or else large values and a row of zeros."""
    problem = _Problem(member, ROWS)
    if problem.p.min() >= 0:
        p = (problem.p == problem.p.max(-1, keepdims=True)).astype("float32")
    else:
        p = 100 * problem.p
        p[0] = 0
    loss = member.build()
    values = flat(problem.by_keras(loss, tensor(p)), gradient(lambda each: problem.by_keras(loss, each), p))
    return np.isfinite(values).all(), True


def _penalty(member: Member) -> Pair:
    """The regularizer is rebuilt from its config first."""
    w, regularizer = normal(4, 3), from_config(member.build())

    def formula(at: Any) -> Any:
        return REGULARIZERS[member.name](at.astype("float64"), **member.arguments)

    return flat(regularizer(tensor(w)), gradient(regularizer, w)), flat(formula(w), numerical_gradient(formula, w))


def _constrained(member: Member) -> Pair:
    """The constraint is rebuilt from its config first. The rows' norms lie below, between and above its bounds."""
    w = normal(4, 3) * np.array([[0.1], [0.4], [1], [3]], "float32")
    return flat(from_config(member.build())(tensor(w))), flat(CONSTRAINTS[member.name](w, **member.arguments))
