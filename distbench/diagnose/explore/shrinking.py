"""Reduces a failure to the fewest items that it needs."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shrink(
    items: Sequence[T], fails: Callable[[tuple[T, ...]], bool], guesses: Iterable[Sequence[T]] = ()
) -> tuple[T, ...]:
    """A part of `items` that still fails, and from which no single item can be removed. `items` itself must fail.

    Each test is a training, so the `guesses` are tried first, and then halves, quarters and so on are removed, as in
    delta debugging (Zeller and Hildebrandt, 2002). `fails` may be asked about the same items more than once.
    """
    kept = next((tuple(each) for each in guesses if len(each) < len(items) and fails(tuple(each))), tuple(items))
    size = (len(kept) + 1) // 2
    while size:
        before, start = kept, 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if fails(rest):
                kept = rest
            else:
                start += size
        if size > 1:
            size = min((size + 1) // 2, max(len(kept) // 2, 1))
        elif kept == before:
            break
    return kept
