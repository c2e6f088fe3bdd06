"""How far the twins of a reference are nudged.

A twin is the reference trained again from weights that differ only by rounding. How far it ends from the reference
shows how large a gap rounding alone can explain.
"""

from distbench.core.schema import SPACING

# Twins are nudged in opposite directions, by several float32 units or one unit of a coarser dtype. So when
# rounding tips a ReLU over its edge under a strategy, one of the twins nearly always tips it too.
FLOAT32_NUDGE = 8 * SPACING["float32"]


def nudges(rounding: float) -> tuple[float, float]:
    """The share by which each twin's weights are moved, where numbers near 1 are `rounding` apart."""
    size = max(FLOAT32_NUDGE, rounding)
    return size, -size
