"""Metrics, which are updated with unequal batches and must equal their formula over the whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backends import on_jax
from ..examples import sample_weights, targets_and_predictions
from ..formulas.metrics import METRICS
from ..members import Member, members
from .base import Check, Pair, check, flat, from_config, tensor, traced
from .losses import classes_on_own_axis

EXAMPLES = 33
BATCHES = (slice(0, 16), slice(16, 32), slice(32, EXAMPLES))


def checks() -> Iterator[Check]:
    for member in members("metrics"):
        yield check(member, "the weighted value, against its formula", _weighted, across_stacks=True)
        yield check(member, "the value after a reset and without weights, against its formula", _after_reset)
        yield check(member, "the value after rebuilding it from its config", _rebuilt)
        yield check(member, "the value in a graph, against the eager one", _in_a_graph)


def _examples(member: Member, weighted: bool) -> tuple[Any, Any, Any]:
    shape = (EXAMPLES, 3) if "axis" in member.arguments else (EXAMPLES,)
    y, p = targets_and_predictions(member.takes, member.arguments, *shape)
    if member.name == "BinaryIoU":  # it takes a weight for each value
        y, p = y[:, 0], p[:, 0]
    # The docs of the adjusted R2 score do not say whether an example without weight counts.
    least = 0.5 if "num_regressors" in member.arguments else 0
    return y, p, sample_weights(*shape) + least if weighted else np.ones(shape)


def _arranged(member: Member, weighted: bool) -> list[Any]:
    """The arguments of update_state()."""
    y, p, weights = _examples(member, weighted)
    arrays = [p] if member.takes == "values" else [y, p]
    return [*(classes_on_own_axis(member, each, weights.ndim) for each in arrays), weights]


def _by_keras(member: Member, metric: Any, weighted: bool = True, batches: tuple[slice, ...] = BATCHES) -> Any:
    *arrays, weights = _arranged(member, weighted)
    for rows in batches:
        given = tensor(weights[rows]) if weighted else None
        metric.update_state(*(tensor(each[rows]) for each in arrays), sample_weight=given)
    return flat(metric.result())


def _by_formula(member: Member, weighted: bool) -> Any:
    return flat(
        METRICS[member.name](*(each.astype("float64") for each in _examples(member, weighted)), **member.arguments)
    )


def _weighted(member: Member) -> Pair:
    return _by_keras(member, member.build()), _by_formula(member, weighted=True)


def _after_reset(member: Member) -> Pair:
    metric = member.build()
    _by_keras(member, metric, batches=BATCHES[:1])
    metric.reset_state()
    return _by_keras(member, metric, weighted=False), _by_formula(member, weighted=False)


def _in_a_graph(member: Member) -> Pair:
    metric = member.build()
    eager = _by_keras(member, metric, batches=(slice(None),))
    metric.reset_state()
    if on_jax():
        return flat(_jitted(metric, *_arranged(member, weighted=True))), eager

    def update(*arrays: Any) -> Any:
        metric.update_state(*arrays)
        return metric.result()

    return flat(traced(update, *_arranged(member, weighted=True))), eager


def _jitted(metric: Any, *arrays: Any) -> Any:
    import jax

    def update(variables: Any, *given: Any) -> Any:
        return metric.stateless_result(metric.stateless_update_state(variables, *given))

    return jax.jit(update)([each.value for each in metric.variables], *arrays)


def _rebuilt(member: Member) -> Pair:
    return tuple(_by_keras(member, each, batches=BATCHES[:1]) for each in (from_config(member.build()), member.build()))
