"""The penalty of each regularizer, and the projection of each constraint, for a matrix `w`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .losses import unit


def l1_l2(w: Any, l1: float = 0, l2: float = 0) -> Any:
    return l1 * np.abs(w).sum() + l2 * (w * w).sum()


def orthogonal(w: Any, factor: float, mode: str = "rows") -> Any:
    vectors = unit(w if mode == "rows" else w.T)
    return factor * np.abs(vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()


def norm_between(w: Any, max_value: float, min_value: float = 0, rate: float = 1, axis: int = 0) -> Any:
    norm = np.sqrt((w * w).sum(axis, keepdims=True))
    return w / norm * ((1 - rate) * norm + rate * norm.clip(min_value, max_value))


REGULARIZERS: dict[str, Callable[..., Any]] = {
    "L1": l1_l2,
    "L1L2": l1_l2,
    "L2": l1_l2,
    "OrthogonalRegularizer": orthogonal,
}
CONSTRAINTS: dict[str, Callable[..., Any]] = {
    "MaxNorm": norm_between,
    "MinMaxNorm": norm_between,
    "NonNeg": lambda w: np.maximum(w, 0),
    "UnitNorm": unit,
}
