"""Lays out the overview's timeline, in which each fault is a bar over the stacks of a track."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from distbench.core.stack_names import label
from distbench.judge.faults.model import Fault, Span

# This many labels fit beside each other on a phone.
_MOST_TICKS = 7


class Bar(NamedTuple):
    left: float
    """Like `width`, it is a percentage of the timeline's width."""
    width: float
    text: str
    hidden: bool
    """Whether it marks stacks on which another fault may be hiding this one."""


@dataclass(frozen=True)
class Timeline:
    ticks: list[Bar]
    rows: list[tuple[Fault, list[Bar]]]


def timeline(track: str, stacks: Sequence[str], faults: Sequence[Fault]) -> Timeline:
    place, width = {stack: index for index, stack in enumerate(stacks)}, 100 / len(stacks)

    def bar(start: int, stop: int, text: str, *, hidden: bool = False) -> Bar:
        return Bar(round(start * width, 3), round((stop - start) * width, 3), text, hidden)

    def bars(span: Span) -> Iterator[Bar]:
        start, stop = place[span.introduced_in], place[span.last_bad] + 1
        if span.hidden_from:
            yield bar(place[span.hidden_from], start, "hidden by another fault", hidden=True)
        yield bar(start, stop, span.labels)
        if span.hidden_until:
            yield bar(stop, place[span.hidden_until] + 1, "hidden by another fault", hidden=True)

    every = math.ceil(len(stacks) / _MOST_TICKS)
    ticks = range(len(stacks) - 1, every - 2, -every)  # a label stands to the left of its tick, and needs room there
    rows = [(fault, [each for span in fault.spans if span.track == track for each in bars(span)]) for fault in faults]
    return Timeline(
        [bar(index, index + 1, label(stacks[index], track)) for index in ticks],
        sorted((row for row in rows if row[1]), key=lambda row: (row[0].is_change, bool(row[0].triggers))),
    )
