"""Gives a fault's ranges of releases the commits that its ranges on other tracks show to be responsible."""

from collections.abc import Sequence
from dataclasses import replace

from distbench.core.schema import Commit
from distbench.judge.faults.model import Span
from distbench.judge.table import VerdictTable


def with_culprits(table: VerdictTable, spans: Sequence[Span]) -> tuple[Span, ...]:
    """The ranges, where those of the main track have the commits that they lacked.

    On a branch, a fault may come and go several times between two releases, as when a change is rolled back and landed
    again. So a release goes by the last of those ranges that had begun on its day.
    """
    others = [each for each in spans if each.track != spans[0].track]

    def last_begun_by(stack: str | None) -> Span | None:
        day = table.day_of(stack) if stack else ""
        begun = [each for each in others if "" < table.day_of(each.introduced_in) <= day]
        return max(reversed(begun), key=lambda each: table.day_of(each.introduced_in), default=None)

    def introduced_by(span: Span) -> Commit | None:
        other = last_begun_by(span.introduced_in) if span.last_good else None
        if not other or (other.fixed_in and table.day_of(other.fixed_in) < table.day_of(span.introduced_in)):
            return None
        return other.introduced_by

    def fixed_by(span: Span) -> Commit | None:
        other = last_begun_by(span.fixed_in)
        if not (other and other.fixed_by and span.fixed_in):
            return None
        return other.fixed_by if other.fixed_by.date[:10] <= table.day_of(span.fixed_in) else None

    main = [
        replace(each, introduced_by=each.introduced_by or introduced_by(each), fixed_by=each.fixed_by or fixed_by(each))
        for each in spans
        if each.track == spans[0].track
    ]
    return (*main, *others)
