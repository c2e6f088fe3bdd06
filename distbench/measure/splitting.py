"""Finds the parts of a workload that are to blame for its faults, by training it with fewer of them."""

from collections.abc import Callable, Sequence

from distbench.core.findings import Finding, Kind
from distbench.core.schema import Record
from distbench.judge.parts import parts_mentioned
from distbench.judge.verdict import judge

# Finding one unnamed part among 32 takes about eight trainings. What is left after this many is reported unsplit.
MOST_TRAININGS = 32

Parts = tuple[str, ...]


def find_culprits(
    whole: Record, measure: Callable[[Parts], Record], likely: Sequence[Parts] = ()
) -> tuple[Record, ...]:
    """Returns the records of the smallest sets of parts that have a fault.

    The record with no parts comes before them if it has a fault, and that of the rest after them if it has any finding.
    Nothing is split for a fault that already names its part, or that shows with no part at all. The `likely` sets are
    tried first, such as those to blame in another case of the workload.
    """
    if not (whole.parts and _unexplained(whole, set())):
        return ()
    bare = measure(())
    general = {each.kind for each in judge(bare).faults}
    search = _Search(measure, general)
    culprits: list[Record] = []
    rest = whole
    while search.is_wrong(rest) and rest.parts and search.has_time:
        found = search.named_culprits(rest) or search.likely_culprits(rest, likely) or [search.smallest(rest)]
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
    def __init__(self, measure: Callable[[Parts], Record], general: set[Kind]) -> None:
        self._measure, self._general = measure, general
        self._records: dict[Parts, Record] = {}

    @property
    def has_time(self) -> bool:
        return len(self._records) < MOST_TRAININGS

    def measure(self, parts: Parts) -> Record:
        if parts not in self._records:
            self._records[parts] = self._measure(parts)
        return self._records[parts]

    def is_wrong(self, record: Record) -> bool:
        return bool(_unexplained(record, self._general))

    def named_culprits(self, record: Record) -> list[Record]:
        """The parts that the findings mention, and that have a fault by themselves."""
        if len(record.parts) == 1:
            return []
        named = parts_mentioned(_unexplained(record, self._general), record.parts)
        return self._wrong_among([(part,) for part in named])

    def likely_culprits(self, record: Record, likely: Sequence[Parts]) -> list[Record]:
        wrong = self._wrong_among([parts for parts in likely if set(parts) < set(record.parts)])
        return [self.smallest(each) for each in wrong]

    def smallest(self, record: Record) -> Record:
        """Halves the parts while one half has a fault, and then drops each part that the fault can do without."""
        while len(parts := record.parts) > 1:
            middle = len(parts) // 2
            choices = [parts[:middle], parts[middle:]]
            choices += [parts[:index] + parts[index + 1 :] for index in range(len(parts))]
            if not (smaller := next((each for choice in choices for each in self._wrong_among([choice])), None)):
                break
            record = smaller
        return record

    def _wrong_among(self, choices: Sequence[Parts]) -> list[Record]:
        return list(filter(self.is_wrong, (self.measure(each) for each in choices if self.has_time)))
