"""Compares two arrays that must agree on every stack."""

import math
from typing import Any

import numpy as np

from distbench.core.schema import AGREEMENT, Equality

# Values may always differ by this much, so that a result which is zero but for rounding agrees with zero.
LEAST_TOLERANCE = 1e-6


def compare(name: str, got: Any, expected: Any, tolerance: float = 0.0, *, exactly: bool = False) -> Equality:
    """Compares them after taking `tolerance` off each difference. NaN equals NaN, and a single number fits any shape.

    If both hold whole numbers, or with `exactly`, any difference counts in full.
    """
    got, expected = np.asarray(got), np.asarray(expected)
    exactly = exactly or (got.dtype.kind in "biu" and expected.dtype.kind in "biu")
    if got.shape != expected.shape and not (expected.ndim == 0 and got.size) and not got.size == expected.size == 1:
        return Equality(name, math.inf, f"of shape {got.shape}", f"one of shape {expected.shape}")
    got, expected = (each.astype("float64").ravel() for each in np.broadcast_arrays(got, expected))
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    errors = np.nan_to_num(np.abs(np.where(same, 0, got) - np.where(same, 0, expected)), nan=math.inf, posinf=math.inf)
    errors = np.maximum(errors - max(tolerance, 0 if exactly else LEAST_TOLERANCE), 0)
    length = max(float(np.linalg.norm(each[np.isfinite(each)])) for each in (got, expected))
    gap = float(np.linalg.norm(errors)) / length if length and not exactly else float(errors.any())
    if gap <= AGREEMENT:
        return Equality(name, 0.0)
    worst = int(np.argmax(errors))
    return Equality(name, gap, f"{got[worst]:.6g}", f"{expected[worst]:.6g}")
