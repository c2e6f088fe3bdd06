"""Binary search along a line on which some places cannot be told, and the answer may go back and forth."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# Within a stretch that cannot be told, so many places are tried before only its edges are sought.
_MOST_UNTOLD = 8

States = dict[int, bool | None]
"""By place: whether it is like the line's last, or None if that cannot be told."""


@dataclass(frozen=True)
class Found:
    before: int
    after: int
    """The last change lies after `before`, and by `after`."""
    states: States
    """Those that were probed or known. The two ends are taken on trust."""

    @property
    def reversals(self) -> list[tuple[int, int]]:
        """Each place that is like the last, with a later one that is like the first again."""
        told = [(place, state) for place, state in sorted(self.states.items()) if state is not None]
        return [(one, other) for (one, was), (other, now) in itertools.pairwise(told) if was and not now]


def search(
    length: int,
    probe: Callable[[int], bool | None],
    known: Mapping[int, bool | None],
    *,
    reverts: Sequence[int] = (),
    probes: int = 0,
) -> Found:
    """Of several changes it takes the last, since that one made the line's end what it is.

    A binary search alone never meets a contradiction. So what it leaves of `probes` goes to places behind the change:
    to `reverts`, and once to the middle of the longest stretch that was not looked at.
    """
    states: States = dict(known)
    spent, looked_behind = 0, False
    while True:
        told = states | {0: False, length - 1: True}
        before = max(place for place, state in told.items() if state is False)
        after = min(place for place, state in told.items() if state and place > before)
        place = _next_between(before, after, told)
        if probes - spent > math.ceil(math.log2(after - before)):
            if behind := [each for each in reverts if each > after and each not in told]:
                place = max(behind)
            elif place is None and not looked_behind:
                looked_behind, place = True, _middle_of_longest([each for each in sorted(told) if each >= after])
        if place is None:
            return Found(before, after, states)
        states[place] = probe(place)
        spent += 1


def _next_between(before: int, after: int, told: States) -> int | None:
    untold = sorted(place for place in told if before < place < after)
    if len(untold) < _MOST_UNTOLD:
        return _middle_of_longest([before, *untold, after])
    return _middle_of_longest([before, untold[0]]) or _middle_of_longest([untold[-1], after])


def _middle_of_longest(places: list[int]) -> int | None:
    low, high = max(itertools.pairwise(places), key=lambda gap: gap[1] - gap[0], default=(0, 0))
    return (low + high) // 2 if high - low > 1 else None
