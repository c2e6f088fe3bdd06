"""Judges what must agree on every stack: the pairs of must_equal(), and a model's state across a checkpoint."""

from collections.abc import Iterator, Sequence

from distbench.core.findings import Finding, Kind, magnitude
from distbench.core.schema import Equality, Record
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.parts import part_named_in


def unequal(record: Record) -> list[Equality]:
    """The record's pairs that differ by more than the rounding of the model's coarsest dtype explains."""
    if not (record.exact and record.exact.reference.run.finite):
        return []
    tolerance = max(t.FIGURE_FLOOR, t.FIGURE_ROUNDING_UNITS * record.exact.reference.rounding)
    return [each for each in record.equalities if magnitude(each.gap) > tolerance]


def judge_equalities(record: Record) -> Iterator[Finding]:
    """Yields a finding for the unequal pairs and one for lost state, or one for each part that they name."""
    for part, (first, *others) in _by_part(unequal(record), record.parts).items():
        result = f"raises {first.error}" if first.error else f"is {first.got} where it must be {first.expected}"
        cause = f"{first.name} {result}"
        yield _finding(Kind.NOT_EQUAL, cause, [first, *others], part)
    for part, (first, *others) in _by_part(record.lost_state, record.parts).items():
        cause = f"{first.name} comes back as {first.got} where {first.expected} was saved"
        yield _finding(Kind.STATE_LOST, cause, [first, *others], part)


def _by_part(equalities: Sequence[Equality], parts: Sequence[str]) -> dict[str, list[Equality]]:
    groups: dict[str, list[Equality]] = {}
    for each in equalities:
        groups.setdefault(part_named_in(each.name, parts), []).append(each)
    return groups


def _finding(kind: Kind, cause: str, wrong: list[Equality], part: str) -> Finding:
    if len(wrong) > 1:
        cause += f" (also wrong: {listing(each.name for each in wrong[1:])})"
    # A gap can reach 2 at most if it is finite, so a larger size would only say that a shape or a NaN is involved.
    size = min(max(magnitude(each.gap) for each in wrong), 2.0)
    return Finding(kind, cause, size, figures=frozenset(each.name for each in wrong), trigger=part)
