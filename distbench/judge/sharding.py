"""Judges whether variables were split over the devices as the layout asks. Lost sharding leaves every number right."""

from collections.abc import Iterator

from distbench.core.findings import Finding, Kind
from distbench.core.schema import Misplacement, Run
from distbench.core.wording import listing

UNMATCHED_KEY, WEIGHTS, SLOTS = "unmatched key", "weights", "slots"


def judge_sharding(run: Run) -> Iterator[Finding]:
    """Yields one finding for all that is misplaced. Its pattern names the gravest sort."""
    keys = [f"`{each.key}`" for each in run.misplaced if not each.variable]
    weights = [each for each in run.misplaced if each.variable and not each.is_slot]
    slots = [each for each in run.misplaced if each.is_slot]
    causes = {}
    if weights:
        causes[WEIGHTS] = f"weights are not sharded as the layout asks: {_example(weights[0])}"
    if keys:
        causes[UNMATCHED_KEY] = f"no variable's path matches the layout's {listing(keys)}, so that shards nothing"
    if slots:
        causes[SLOTS] = f"the optimizer's slots are not sharded as their weights are: {_example(slots[0])}"
    if causes:
        # More sorts are worse, so that losing the weights' sharding too does not count as the same finding.
        size = sum(_SIZES[each] for each in causes)
        yield Finding(Kind.NOT_SHARDED, "; ".join(causes.values()), size, pattern=next(iter(causes)))


# Slots lie where their weights do, so a weight that is not sharded costs the memory of its slots as well.
_SIZES = {WEIGHTS: 3.0, UNMATCHED_KEY: 3.0, SLOTS: 1.0}


def _example(misplaced: Misplacement) -> str:
    key = "" if misplaced.is_slot else f", which `{misplaced.key}` matches,"
    if misplaced.found == misplaced.asked:
        return f"{misplaced.variable}{key} is split along another axis of the mesh"
    return f"each device holds {misplaced.found} of {misplaced.variable}{key} instead of {misplaced.asked}"
