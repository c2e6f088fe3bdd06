"""A binary search that allows for positions with no answer, and for an answer that changes more than once."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# Once this many positions in the range have no answer, the search looks only for the edges of that stretch.
_MAX_UNDECIDED = 8

States = dict[int, bool | None]
"""By index: True if it behaves like the last position, False if like the first, and None if that cannot be decided."""


@dataclass(frozen=True)
class SearchResult:
    before: int
    after: int
    """The last change is later than `before`, and no later than `after`."""
    states: States
    """The positions that were probed or already known. The states of the two ends are assumed, and not probed."""

    @property
    def reversals(self) -> list[tuple[int, int]]:
        """The pairs of indices between which the answer goes back from True to False."""
        decided = [(index, state) for index, state in sorted(self.states.items()) if state is not None]
        return [(one, other) for (one, was), (other, now) in itertools.pairwise(decided) if was and not now]


def search(
    length: int,
    probe: Callable[[int], bool | None],
    known: Mapping[int, bool | None],
    *,
    likely: int | None = None,
    suspects: Sequence[int] = (),
    reverts: Sequence[int] = (),
    probes: int = 0,
) -> SearchResult:
    """Finds where `probe` changes from False to True, assuming False at index 0 and True at `length - 1`.

    Of several changes it finds the last, since that one is responsible for the state at the end. `known` holds answers
    that need no probe.

    While the budget `probes` has any to spare, the search first tries the `likely` position, and then halves the
    `suspects` instead of all positions.

    A plain binary search never notices that there are several changes. So whatever it leaves of the budget is spent on
    positions later than the change: on those in `reverts`, and once on the middle of the longest stretch that has not
    been probed.
    """
    states: States = dict(known)
    spent, probed_later = 0, False
    while True:
        with_ends = states | {0: False, length - 1: True}
        before = max(index for index, state in with_ends.items() if state is False)
        after = min(index for index, state in with_ends.items() if state and index > before)
        index = _next_between(before, after, with_ends)
        if probes - spent > math.ceil(math.log2(after - before)):
            unprobed = set(range(before, after)) - with_ends.keys()
            if inside := _sides([likely] if likely else [], unprobed) or _sides(suspects, unprobed):
                index = inside[len(inside) // 2]
            elif later_reverts := [each for each in reverts if each > after and each not in with_ends]:
                index = max(later_reverts)
            elif index is None and not probed_later:
                probed_later, index = (
                    True,
                    _middle_of_longest_gap([each for each in sorted(with_ends) if each >= after]),
                )
        if index is None:
            return SearchResult(before, after, states)
        states[index] = probe(index)
        spent += 1


def _sides(changes: Sequence[int], unprobed: set[int]) -> list[int]:
    """The positions that are still to be probed to tell whether one of these is the change: it and the one before."""
    return sorted({each - offset for each in changes for offset in (0, 1)} & unprobed)


def _next_between(before: int, after: int, states: States) -> int | None:
    """The next index to probe between `before` and `after`, or None if the range cannot be narrowed further."""
    undecided = sorted(index for index in states if before < index < after)
    if len(undecided) < _MAX_UNDECIDED:
        return _middle_of_longest_gap([before, *undecided, after])
    return _middle_of_longest_gap([before, undecided[0]]) or _middle_of_longest_gap([undecided[-1], after])


def _middle_of_longest_gap(indices: list[int]) -> int | None:
    low, high = max(itertools.pairwise(indices), key=lambda gap: gap[1] - gap[0], default=(0, 0))
    return (low + high) // 2 if high - low > 1 else None
