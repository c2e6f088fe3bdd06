"""Each loss before its reduction, given targets `y` and predictions `p` with the classes on the last axis."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(x: Any, axis: Any = -1) -> Any:
    exp = np.exp(x - x.max(axis, keepdims=True))
    return exp / exp.sum(axis, keepdims=True)


def unit(x: Any, axis: Any = -1) -> Any:
    return x / np.sqrt((x * x).sum(axis, keepdims=True))


def one_hot(labels: Any, classes: int) -> Any:
    return np.eye(classes)[labels.astype(int)]


def binary_crossentropy(
    y: Any,
    p: Any,
    from_logits: bool = False,
    label_smoothing: float = 0,
    gamma: float = 0,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    **_: Any,
) -> Any:
    """With `gamma`, it is the focal loss of Lin et al., 2018."""
    p = sigmoid(p) if from_logits else p
    y = y * (1 - label_smoothing) + label_smoothing / 2
    loss = -(y * np.log(p) + (1 - y) * np.log(1 - p)) * (y * (1 - p) + (1 - y) * p) ** gamma
    return (loss * (y * alpha + (1 - y) * (1 - alpha)) if apply_class_balancing else loss).mean(-1)


def crossentropy(
    y: Any, p: Any, from_logits: bool = False, label_smoothing: float = 0, gamma: float = 0, alpha: Any = 1, **_: Any
) -> Any:
    """With `gamma` and `alpha`, it is the focal loss. Probabilities are scaled so that their sum is 1."""
    p = softmax(p) if from_logits else p / p.sum(-1, keepdims=True)
    y = y * (1 - label_smoothing) + label_smoothing / p.shape[-1]
    return -(np.asarray(alpha) * (1 - p) ** gamma * y * np.log(p)).sum(-1)


def sparse_crossentropy(y: Any, p: Any, **arguments: Any) -> Any:
    return crossentropy(one_hot(y, p.shape[-1]), p, **arguments)


def huber(y: Any, p: Any, delta: float = 1, **_: Any) -> Any:
    error = np.abs(y - p)
    return np.where(error <= delta, error**2 / 2, delta * error - delta**2 / 2).mean(-1)


def tversky(y: Any, p: Any, alpha: float = 0.5, beta: float = 0.5, axis: int | None = None) -> Any:
    """Salehi et al., 2017. `alpha` weighs the false positives, and `beta` the false negatives."""
    over = None if axis is None else -1
    hits = (y * p).sum(over)
    return 1 - hits / (hits + alpha * ((1 - y) * p).sum(over) + beta * (y * (1 - p)).sum(over))


def ctc(y: Any, p: Any) -> Any:
    """Graves et al., 2006, by listing every path. The label 0 is both the blank and the padding."""
    paths = np.array(list(itertools.product(range(p.shape[2]), repeat=p.shape[1])))
    readings = [tuple(label for label, _ in itertools.groupby(path) if label) for path in paths.tolist()]
    chances = softmax(p)[:, np.arange(p.shape[1]), paths].prod(-1)
    matching = [[each == wanted for each in readings] for wanted in (tuple(row[row != 0].tolist()) for row in y)]
    return -np.log((chances * np.array(matching)).sum(-1))


def circle(y: Any, p: Any, gamma: float, margin: float, remove_diagonal: bool = True) -> Any:
    """Equation 6 of Sun et al., 2020, with each example as the anchor."""
    similarity, same = p @ p.T, y[:, None] == y[None, :]
    partners = same & ~np.eye(len(y), dtype=bool) if remove_diagonal else same
    positive = np.exp(-gamma * np.maximum(1 + margin - similarity, 0) * (similarity - 1 + margin))
    negative = np.exp(gamma * np.maximum(similarity + margin, 0) * (similarity - margin))
    return np.log1p((positive * partners).sum(-1) * (negative * ~same).sum(-1))


LOSSES: dict[str, Callable[..., Any]] = {
    "BinaryCrossentropy": binary_crossentropy,
    "BinaryFocalCrossentropy": binary_crossentropy,
    "CTC": ctc,
    "CategoricalCrossentropy": crossentropy,
    "CategoricalFocalCrossentropy": crossentropy,
    "CategoricalGeneralizedCrossEntropy": lambda y, p, q: (1 - (one_hot(y, p.shape[-1]) * p).sum(-1) ** q) / q,
    "CategoricalHinge": lambda y, p: np.maximum(((1 - y) * p).max(-1) - (y * p).sum(-1) + 1, 0),
    "Circle": circle,
    "CosineSimilarity": lambda y, p, **_: -(unit(y) * unit(p)).sum(-1),
    "Dice": tversky,
    "Hinge": lambda y, p: np.maximum(1 - y * p, 0).mean(-1),
    "Huber": huber,
    "KLDivergence": lambda y, p: (y * np.log(y / p)).sum(-1),
    "LogCosh": lambda y, p: np.log(np.cosh(p - y)).mean(-1),
    "MeanAbsoluteError": lambda y, p: np.abs(y - p).mean(-1),
    "MeanAbsolutePercentageError": lambda y, p: 100 * np.abs((y - p) / y).mean(-1),
    "MeanSquaredError": lambda y, p: ((y - p) ** 2).mean(-1),
    "MeanSquaredLogarithmicError": lambda y, p: ((np.log1p(y) - np.log1p(p)) ** 2).mean(-1),
    "Poisson": lambda y, p: (p - y * np.log(p)).mean(-1),
    "SparseCategoricalCrossentropy": sparse_crossentropy,
    "SparseCategoricalFocalCrossentropy": sparse_crossentropy,
    "SquaredHinge": lambda y, p: (np.maximum(1 - y * p, 0) ** 2).mean(-1),
    "Tversky": tversky,
}


def reduce(losses: Any, weights: Any, counted: Any, reduction: str = "mean") -> Any:
    """`counted` is False where a position is masked or its class is ignored."""
    weights, counted = np.broadcast_to(weights, np.shape(losses)), np.broadcast_to(counted, np.shape(losses))
    weighted = losses * weights * counted
    if reduction == "none":
        return weighted
    divisors = {"sum": 1, "mean": counted.sum(), "mean_with_sample_weight": (weights * counted).sum()}
    return weighted.sum() / divisors[reduction]


def numerical_gradient(function: Callable[[Any], Any], at: Any, step: float = 1e-6) -> Any:
    """Central differences."""
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(function(at + each) - function(at - each)) / (2 * step) for each in nudges], at.shape)
