"""How much of a suite runs."""

from enum import StrEnum

# Stock asv has no option for the tier, so it reads this.
TIER_VARIABLE = "DISTBENCH_TIER"


class Tier(StrEnum):
    """Each includes those before it."""

    QUICK = "quick"
    FULL = "full"
    LARGE = "large"

    @property
    def rank(self) -> int:
        return list(Tier).index(self)
