"""Finds the parts of a workload that are to blame for its faults, by training it with fewer of them."""

from collections.abc import Callable, Sequence

from distbench.core.findings import Finding, Kind
from distbench.core.schema import Record
from distbench.judge.parts import parts_mentioned
from distbench.judge.verdict import judge

# Halving finds every part that fails by itself within two trainings for each part. A search gets this many more, for
# its first culprit and for parts that fail only together. What is left after that is reported unsplit.
SPARE_TRAININGS = 16

_MANY_PARTS = 12

Parts = tuple[str, ...]


def find_culprits(
    whole: Record, measure: Callable[[Parts], Record], likely: Sequence[Parts] = ()
) -> tuple[Record, ...]:
    """Returns the records of the smallest sets of parts that have a fault.

    The record with no parts comes before them if it has a fault, and that of the rest after them if it has any finding.
    Nothing is split for a fault that already names its part, that shows with no part at all, or that mentions most of
    them. The `likely` sets are tried first, such as those to blame in another case of the workload.
    """
    if not (whole.parts and _unexplained(whole, set())):
        return ()
    bare = measure(())
    general = {each.kind for each in judge(bare).faults}
    search = _Search(measure, general, 2 * len(whole.parts) + SPARE_TRAININGS)
    culprits: list[Record] = []
    rest = whole
    while search.is_wrong(rest) and rest.parts and search.has_time and not search.is_widespread(rest):
        # Most faults have one culprit. If the rest is still wrong, there may be many, so all are sought in one descent.
        found = (
            search.named_culprits(rest)
            or search.likely_culprits(rest, likely)
            or search.smallest(rest, every=bool(culprits))
        )
        if found[0] is rest:
            break
        culprits += found
        blamed = {part for each in found for part in each.parts}
        rest = search.measure(tuple(part for part in rest.parts if part not in blamed))
    if not culprits:
        return ()
    return (*([bare] if general else []), *culprits, *([rest] if rest.parts and judge(rest).findings else []))


def _unexplained(record: Record, general: set[Kind]) -> list[Finding]:
    return [each for each in judge(record).faults if not each.trigger and each.kind not in general]


class _Search:
    def __init__(self, measure: Callable[[Parts], Record], general: set[Kind], most_trainings: int) -> None:
        self._measure, self._general, self._most_trainings = measure, general, most_trainings
        self._records: dict[Parts, Record] = {}

    @property
    def has_time(self) -> bool:
        return len(self._records) < self._most_trainings

    def measure(self, parts: Parts) -> Record:
        if parts not in self._records:
            self._records[parts] = self._measure(parts)
        return self._records[parts]

    def is_wrong(self, record: Record) -> bool:
        return bool(_unexplained(record, self._general))

    def is_widespread(self, record: Record) -> bool:
        """Whether the findings mention most of many parts. The fault then lies in what these have in common."""
        named = parts_mentioned(_unexplained(record, self._general), record.parts)
        return len(named) > max(len(record.parts) // 2, _MANY_PARTS)

    def named_culprits(self, record: Record) -> list[Record]:
        """The parts that the findings mention, and that have a fault by themselves."""
        if len(record.parts) == 1:
            return []
        named = parts_mentioned(_unexplained(record, self._general), record.parts)
        return self._wrong_among([(part,) for part in named])

    def likely_culprits(self, record: Record, likely: Sequence[Parts]) -> list[Record]:
        wrong = self._wrong_among([parts for parts in likely if set(parts) < set(record.parts)])
        return [culprit for each in wrong for culprit in self.smallest(each, every=False)]

    def smallest(self, record: Record, *, every: bool) -> list[Record]:
        """Halves the parts while a half has a fault, and then drops each part that the fault can do without.

        With `every`, it goes on in both halves if both have a fault.
        """
        if len(parts := record.parts) <= 1:
            return [record]
        halves = [parts[: len(parts) // 2], parts[len(parts) // 2 :]]
        smaller = self._wrong_among(halves) if every else []
        choices = [*halves, *(parts[:index] + parts[index + 1 :] for index in range(len(parts)))]
        smaller = smaller or next(filter(None, (self._wrong_among([choice]) for choice in choices)), [])
        return [culprit for each in smaller for culprit in self.smallest(each, every=every)] or [record]

    def _wrong_among(self, choices: Sequence[Parts]) -> list[Record]:
        return list(filter(self.is_wrong, (self.measure(each) for each in choices if self.has_time)))
