"""Gives a fault's ranges of releases the commits that its ranges on other tracks show to be responsible."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from distbench.core.schema import Commit
from distbench.judge.faults.model import Span
from distbench.judge.table import VerdictTable


def with_culprits(table: VerdictTable, spans: Sequence[Span]) -> tuple[Span, ...]:
    """The ranges, where those of the main track have the commits that they lacked.

    On a branch, a fault may come and go several times between two releases, as when a change is rolled back and landed
    again. So a release goes by the last of a track's ranges that had begun on its day.
    """
    others = [each for each in spans if each.track != spans[0].track]

    def last_begun_by(stack: str) -> Iterator[Span]:
        begun = (each for each in others if "" < table.day_of(each.introduced_in) <= table.day_of(stack))
        return iter({each.track: each for each in begun}.values())  # a track's ranges are in order

    def introduced_by(span: Span) -> Commit | None:
        day = table.day_of(span.introduced_in)
        for other in last_begun_by(span.introduced_in) if span.last_good else ():
            if other.introduced_by and not (other.fixed_in and table.day_of(other.fixed_in) < day):
                return other.introduced_by
        return None

    def fixed_by(span: Span) -> Commit | None:
        if not span.fixed_in:
            return None
        commits = filter(None, (each.fixed_by for each in last_begun_by(span.fixed_in)))
        return next((each for each in commits if each.date[:10] <= table.day_of(span.fixed_in)), None)

    main = [
        replace(each, introduced_by=each.introduced_by or introduced_by(each), fixed_by=each.fixed_by or fixed_by(each))
        for each in spans
        if each.track == spans[0].track
    ]
    return (*main, *others)
