"""An entry in the list of faults, as plain data that can be stored and read without any record."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from distbench.core.findings import Difference, Kind
from distbench.core.schema import Commit
from distbench.core.stack_names import backend_name, label, order, track_of
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge.backends import backend_title
from distbench.judge.narrowing import separately


class Status(StrEnum):
    PRESENT = "present"
    """The fault shows on the newest stack that was measured."""
    FIXED = "fixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class AffectedCase:
    """One case that a fault affects. The field names are keys in faults.json."""

    case: str
    verdict: str
    stack: str
    """The newest stack on which the case is at its worst. The figures in `cause` come from it."""
    cause: str
    fixed_in: str | None = None
    """The first stack on which this case is known to be free of the fault."""


@dataclass(frozen=True)
class Span:
    """A range of one track's stacks over which a fault shows.

    The fault appeared after `last_good` and no later than `introduced_in`. It disappeared after `last_bad` and no later
    than `fixed_in`.
    """

    track: str
    last_good: str | None
    introduced_in: str
    last_bad: str
    fixed_in: str | None
    introduced_exactly: bool
    """Whether no stack lies between `last_good` and `introduced_in`. `fixed_exactly` says the same of the other end."""
    fixed_exactly: bool
    hidden_from: str | None = None
    """The first stack before `introduced_in` on which another fault may be hiding this one."""
    hidden_until: str | None = None
    """The last such stack after `last_bad`."""
    introduced_by: Commit | None = None
    fixed_by: Commit | None = None

    def holds(self, stack: str) -> bool:
        """Whether a stack lies in the range, measured or not."""
        return track_of(stack) == self.track and order(self.introduced_in) <= order(stack) <= order(self.last_bad)

    @property
    def labels(self) -> str:
        """The range without the track's name, such as "3.5.0 to 3.7.0"."""
        return " to ".join(label(each, self.track) for each in dict.fromkeys([self.introduced_in, self.last_bad]))

    @property
    def range(self) -> str:
        """The range with the track's name, unless the stacks' own names already have it."""
        return self.with_track(self.labels)

    def with_track(self, labels: str) -> str:
        if label(self.last_bad, self.track) == self.last_bad:
            return labels
        line, _, backend = self.track.partition(",")
        return f"{line} {labels} on {backend_title(self.track)}" if backend else f"{line} {labels}"

    @property
    def introduced(self) -> str:
        """When the fault appeared, in words."""
        if self.hidden_from or self.last_good is None:
            return f"{self.introduced_in} or earlier"
        return self.introduced_in if self.introduced_exactly else f"after {self.last_good}, by {self.introduced_in}"

    @property
    def fixed(self) -> str | None:
        """When the fault was fixed, in words, or None if it is not known to be."""
        if not self.fixed_in:
            return None
        return self.fixed_in if self.fixed_exactly else f"after {self.last_bad}, by {self.fixed_in}"


@dataclass(frozen=True)
class Fault:
    """One cause of wrong training, or one change in the results on one device."""

    id: str
    also_known_as: tuple[str, ...]
    """The ids that the entry had before, or would have had with fewer of its cases measured."""
    title: str
    """It names the trigger and the symptom. Like `name` and `workaround`, it has code between backticks."""
    name: str
    """A few words that tell it from the other faults of a release."""
    triggers: tuple[str, ...]
    """The features that it takes. There are none if ordinary training shows it."""
    verdict: str
    """The worst among its cases, or "changed"."""
    status: Status
    is_open: bool
    """Whether it still showed on the newest stack on which its cases were measured."""
    machines: tuple[str, ...]
    spans: tuple[Span, ...]
    """The ranges on all tracks. Those of the main track come first, oldest first."""
    affected: tuple[AffectedCase, ...]
    """The cases, worst first."""
    example: AffectedCase
    """The case that shows it most plainly, on the newest stack of the main track that has it."""
    updated: str
    absent_from: tuple[str, ...] = ()
    """For each other track of releases that never shows it, the newest stack that is seen to be free of it."""
    symptoms: tuple[tuple[Kind, str], ...] = ()
    """The families of the findings that are put down to it, by which it is recognised in a user's case."""
    workaround: str = ""
    upstream: str = ""
    """The address of a report or a pull request."""
    parts: tuple[str, ...] = ()
    """Those of the triggers that are parts of a workload, and were measured to show it by themselves."""
    evidence: str = ""
    """For a change on one device, or a fault that is known from one: what the witnesses say about the right side."""
    alternatives: tuple[tuple[str, ...], ...] = ()
    """For a fault of parts: the sets of triggers that each show it alone. It is empty if it takes all of them."""

    @property
    def part_sets(self) -> list[tuple[str, ...]]:
        """The sets of parts that each show the fault. An alternative without a part is named by its triggers."""
        sets = [tuple(name for name in each if name in self.parts) or each for each in self.alternatives]
        return sets or [self.parts]

    def shows_with_parts(self, used: Collection[str]) -> bool:
        return any(set(separately(used)).issuperset(separately(each)) for each in self.part_sets)

    @property
    def is_change(self) -> bool:
        """Whether this is a change on one device, where nothing tells which stack is right."""
        return self.verdict == Difference.CHANGED

    @property
    def is_from_change(self) -> bool:
        """Whether no case has a finding for it, so that only the comparison of stacks shows it."""
        return not self.symptoms

    @property
    def strategies(self) -> set[str]:
        return {each.rpartition("/")[2] for each in self.cases}

    @property
    def shows_on_one_device(self) -> bool:
        return any(parse_strategy(each).kind == SINGLE for each in self.strategies)

    def may_hold(self, stack: str) -> bool:
        """Whether a stack lies between the last one that is free of the fault and the first in which it is fixed."""
        return any(
            span.track == track_of(stack)
            and (span.last_good is None or order(span.last_good) < order(stack))
            and (span.fixed_in is None or order(stack) < order(span.fixed_in))
            for span in self.spans
        )

    def is_absent_from(self, stack: str) -> bool:
        is_on_its_tracks = any(each.track == track_of(stack) for each in self.spans)
        return stack in self.absent_from or (is_on_its_tracks and not self.may_hold(stack))

    @property
    def track(self) -> str:
        """The main track: that of Keras's releases on its backend if the fault shows there. The status refers to it."""
        return self.spans[0].track

    @property
    def backend(self) -> str:
        """All of a fault's ranges lie on one backend."""
        return backend_name(self.track)

    @property
    def main_spans(self) -> list[Span]:
        return [each for each in self.spans if each.track == self.track]

    @property
    def cases(self) -> list[str]:
        return [each.case for each in self.affected]

    @property
    def introduced_by(self) -> Commit | None:
        return next((each.introduced_by for each in self.main_spans if each.introduced_by), None)

    @property
    def fixed_by(self) -> Commit | None:
        return self.main_spans[-1].fixed_by if self.status is Status.FIXED else None

    def holds(self, stack: str) -> bool:
        return any(each.holds(stack) for each in self.spans)

    @property
    def range(self) -> str:
        """The stacks of the main track that have it, in words."""
        return self.spans[0].with_track(" and ".join(each.labels for each in self.main_spans))

    @property
    def outlook(self) -> str:
        """The status and what it rests on. It begins with the status, so that pages and downloads say the same."""
        last = self.main_spans[-1]
        if self.is_change:
            return "unknown which side is right"
        if self.status is Status.FIXED:
            return f"fixed {'in ' if last.fixed_exactly else ''}{last.fixed}"
        if self.status is Status.PRESENT:
            return f"present in {last.last_bad}, the newest that was measured"
        if last.hidden_until:
            return f"unknown: hidden by another fault after {last.last_bad}"
        if gone := sum(bool(each.fixed_in) for each in self.affected):
            return f"unknown: seen to be gone in only {gone} of {len(self.affected)} cases"
        return f"unknown: not measured after {last.last_bad}"
