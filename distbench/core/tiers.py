"""How much of a suite runs."""

from enum import StrEnum

# asv's own commands have no option for the tier, so under them it is read from this environment variable.
TIER_VARIABLE = "DISTBENCH_TIER"


class Tier(StrEnum):
    """A selection of workloads by cost. Each tier also includes the workloads of the tiers before it."""

    QUICK = "quick"
    FULL = "full"
    LARGE = "large"

    @property
    def rank(self) -> int:
        return list(Tier).index(self)
