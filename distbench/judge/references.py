"""Compares one workload's references on two stacks, since a fault can hit one device too."""

import math

from distbench.judge import thresholds as t
from distbench.judge.figures import readings_across_stacks
from distbench.judge.findings import magnitude, percent
from distbench.judge.quality import shortfall
from distbench.records.schema import Record, Reference

_OLD = "the old stack's"


def reference_change(old: Record, new: Record) -> str | None:
    """What moved on one device between the two records' stacks, in words; None if nothing did."""
    if not (old.exact and new.exact) or old.version != new.version:
        return None
    before, after = old.exact.reference, new.exact.reference
    change = None
    if before.run.finite and after.run.finite and not (before.random_left or after.random_left):
        change = _weights(before, after) or _figures(before, after)
    if change is None and old.as_written and new.as_written:
        change = _quality(old.as_written.reference, new.as_written.reference)
    if change and before.data_digest != after.data_digest:
        change += ", and data() gave other examples"
    return change and f"on one device, {change}"


def _gap(old: tuple[float, ...], new: tuple[float, ...]) -> float:
    distance, size = math.dist(old, new), max(math.hypot(*old), math.hypot(*new))
    return magnitude(distance / size) if distance else 0.0


def _weights(old: Reference, new: Reference) -> str | None:
    if (gap := _gap(old.initial, new.initial)) > t.CALM_GAP:
        return f"the initial weights differ from {_OLD} by {percent(gap)}"
    new_marks = {mark.step: mark for mark in new.marks}
    for mark in old.marks:
        if other := new_marks.get(mark.step):
            noise = max(magnitude(mark.noise), magnitude(other.noise))
            calm = mark.step == 1 or noise < t.CALM_GAP
            gap = _gap(mark.projection, other.projection)
            if gap > max(t.CALM_GAP if calm else t.GROSS_CHANGE, t.RUN_NOISE_FACTOR * noise):
                when = f"after step {mark.step}" if mark.step else "at the end"
                return f"the weights {when} differ from {_OLD} by {percent(gap)} of the distance trained"
    if (ours := new.run.epochs[0].last_step) != (theirs := old.run.epochs[0].last_step):
        return f"the first epoch has {ours} steps, against {_OLD} {theirs}"
    return None


def _figures(old: Reference, new: Reference) -> str | None:
    first = next((reading for reading in readings_across_stacks(old, new) if reading.is_wrong), None)
    return f"the reported {first}, against {_OLD} {first.expected:.4g}" if first else None


def _quality(old: Reference, new: Reference) -> str | None:
    """Random layers draw other numbers on another stack, so only a gap beyond the seeds' range counts."""
    if worse := shortfall(new.run.on_one_device, old, random=True):
        return f"{worse.name} is {worse.value:.3g}, against {_OLD} {worse.expected:.3g}"
    if better := shortfall(old.run.on_one_device, new, random=True):
        return f"{better.name} is {better.expected:.3g}, against {_OLD} {better.value:.3g}"
    return None
