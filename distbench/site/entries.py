"""Faults in words, as the overview, the faults page, the feed and the downloads list them."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from distbench.core.findings import Difference, Finding, Kind, Verdict
from distbench.core.schema import Commit
from distbench.judge.faults import Episode, Fault
from distbench.site.addresses import slug
from distbench.site.boards import Board

_TITLES = {
    Kind.REPLICAS_APART: "Replicas disagree with each other",
    Kind.WRONG_UPDATES: "Updates differ from one device's",
    Kind.WRONG_FIGURES: "The reported loss or metrics are wrong",
    Kind.WRONG_OUTPUTS: "A trained model's outputs are wrong",
    Kind.NOT_A_NUMBER: "The reported loss or metrics are NaN or infinite",
    Kind.WORSE_MODEL: "The trained model is materially worse",
    Kind.WEIGHTS_NOT_FINITE: "The trained weights are not finite",
    Kind.CRASHED: "Training crashes",
    Kind.HUNG: "Training hangs",
}


class Status(StrEnum):
    PRESENT = "present"
    """In the newest stack that was measured."""
    FIXED = "fixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Affected:
    case: str
    verdict: str
    stack: str
    """Where the case is at its worst, and where `cause` has its figures from."""
    cause: str
    fixed_in: str | None = None
    """The first stack on which this very case is known to be rid of it."""


@dataclass(frozen=True)
class Entry:
    """It came after `last_good` and by `introduced_in`, and went after `last_bad` and by `fixed_in`."""

    id: str
    board: Board
    title: str
    verdict: str
    status: Status
    last_good: str | None
    introduced_in: str
    introduced_exactly: bool
    last_bad: str
    fixed_in: str | None
    fixed_exactly: bool
    affected: list[Affected]
    """Worst first."""
    updated: str
    fault: Fault | None
    """None for a change on one device, where nothing says which side is right."""

    @property
    def cases(self) -> list[str]:
        return [each.case for each in self.affected]

    @property
    def _kinds(self) -> set[str]:
        findings = (found for each in self.fault.episodes for found in each.findings.values()) if self.fault else ()
        return {finding.kind for found in findings for finding in found} or {Difference.CHANGED}

    @functools.cached_property
    def introduced_by(self) -> Commit | None:
        before = self.last_good
        return self.board.culprit(before, self.introduced_in, self.cases, self._kinds, "introduced") if before else None

    @functools.cached_property
    def fixed_by(self) -> Commit | None:
        return (
            self.board.culprit(self.last_bad, self.fixed_in, self.cases, self._kinds, "fixed")
            if self.fixed_in
            else None
        )

    @property
    def span(self) -> str:
        if self.last_bad == self.introduced_in:
            return self.introduced_in
        return f"{self.introduced_in} to {self.board.label(self.last_bad)}"

    @property
    def introduced(self) -> str:
        if self.last_good is None:
            return f"{self.introduced_in} or earlier"
        return self.introduced_in if self.introduced_exactly else f"after {self.last_good}, by {self.introduced_in}"

    @property
    def fixed(self) -> str:
        if self.fixed_in:
            return self.fixed_in if self.fixed_exactly else f"after {self.last_bad}, by {self.fixed_in}"
        if self.fault is None:
            return "does not apply"
        if gone := Counter(each.fixed_in for each in self.affected if each.fixed_in):
            [(stack, count)] = gone.most_common(1)
            return f"gone by {stack} in {count} of {len(self.affected)} cases; not confirmed in all"
        if self.status is not Status.PRESENT:
            return f"unknown: last seen in {self.last_bad}"
        return self.outlook if self.board.is_current else f"unknown: {self.outlook}"

    @property
    def outlook(self) -> str:
        """Of one that is present. An old stack says nothing of what has been fixed since."""
        return "not fixed" if self.board.is_current else "nothing later was measured here"


def entries(boards: Sequence[Board]) -> list[Entry]:
    """Board by board, the most recent first."""
    found = []
    for board in boards:
        places = {stack: place for place, stack in enumerate(board.history.stacks)}
        ours = [*(_entry(board, fault) for fault in board.faults), *_changes(board)]
        found += sorted(ours, key=lambda each: (-places[each.last_bad], -places[each.introduced_in]))
    return found


def _entry(board: Board, fault: Fault) -> Entry:
    stacks, cases = board.history.stacks, board.history.cases
    episodes = sorted(fault.episodes, key=lambda each: -each.worst[1].severity)
    lead = max((each.lead for each in episodes), key=lambda finding: finding.verdict.severity)
    first, before, after = fault.first, fault.clear_before, fault.clear_after
    fixed = all(each.clear_after < len(stacks) for each in episodes)
    places = [(each.case, stacks[place]) for each in episodes for place in (each.first, after) if place < len(stacks)]
    return Entry(
        id=slug(stacks[first], fault.episodes[0].case, *fault.episodes[0].family, board.machine)[-8:],
        board=board,
        title=_title(lead),
        verdict=episodes[0].worst[1],
        status=Status.FIXED if fixed else Status.PRESENT if fault.last == len(stacks) - 1 else Status.UNKNOWN,
        last_good=stacks[before] if before >= 0 else None,
        introduced_in=stacks[first],
        introduced_exactly=before >= 0 and board.follows(stacks[before], stacks[first]),
        last_bad=stacks[fault.last],
        fixed_in=stacks[after] if fixed else None,
        fixed_exactly=fixed and board.follows(stacks[fault.last], stacks[after]),
        affected=[_affected(each, stacks) for each in episodes],
        updated=max(cases[case][stack].outcome.measured_at for case, stack in places if stack in cases[case]),
        fault=fault,
    )


def _title(finding: Finding) -> str:
    if finding.verdict is Verdict.DRIFTED and finding.pattern:
        return finding.pattern.capitalize()
    if finding.verdict is Verdict.MISREPORTED and not finding.pattern:
        return "Evaluation reports a wrong loss or metrics"
    return _TITLES.get(finding.kind, f"Training differs from one device's: {finding.kind}")


def _affected(episode: Episode, stacks: list[str]) -> Affected:
    place, verdict = episode.worst
    findings = sorted(episode.findings[place], key=lambda each: -each.verdict.severity)
    fixed_in = stacks[episode.clear_after] if episode.clear_after < len(stacks) else None
    return Affected(episode.case, verdict, stacks[place], "; ".join(each.cause for each in findings), fixed_in)


def _changes(board: Board) -> Iterator[Entry]:
    stacks = board.history.stacks
    for stack, rows in board.table[board.table["changed"]].groupby("stack"):
        cells = [board.history.cases[case][str(stack)] for case in rows["case"]]
        name, since = cells[0].outcome.stack, max(stacks.index(cell.changed_since or "") for cell in cells)
        yield Entry(
            id=slug(name, Difference.CHANGED, board.machine)[-8:],
            board=board,
            title="Results change on one device",
            verdict=Difference.CHANGED,
            status=Status.UNKNOWN,
            last_good=stacks[since],
            introduced_in=name,
            introduced_exactly=board.follows(stacks[since], name),
            last_bad=name,
            fixed_in=None,
            fixed_exactly=False,
            affected=[Affected(cell.outcome.case, Difference.CHANGED, name, cell.changed or "") for cell in cells],
            updated=max(cell.outcome.measured_at for cell in cells),
            fault=None,
        )
