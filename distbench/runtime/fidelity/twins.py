"""How far the twins of a reference are nudged.

A twin is the reference trained again from weights that differ only by rounding. How far it ends from the reference
shows how large a gap rounding alone can explain.
"""

from distbench.core.schema import SPACING

# The two twins are nudged in opposite directions, by several float32 rounding units or by one unit of a coarser dtype.
# So if rounding under a strategy flips the sign of a ReLU's input, it nearly always flips in one of the twins too.
FLOAT32_NUDGE = 8 * SPACING["float32"]


def nudges(rounding: float) -> tuple[float, float]:
    """The share of its value by which each weight is moved, for each twin. `rounding` is the dtype's spacing near 1."""
    size = max(FLOAT32_NUDGE, rounding)
    return size, -size
