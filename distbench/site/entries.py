"""Describes each fault in words, for the overview, the faults page, the feed and the downloads."""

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
    """The fault is still there in the newest stack that was measured."""
    FIXED = "fixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class AffectedCase:
    """One case that a fault affects. The field names are keys in faults.json."""

    case: str
    verdict: str
    stack: str
    """The stack on which the case is at its worst. The figures in `cause` come from it."""
    cause: str
    fixed_in: str | None = None
    """The first stack on which this case is known to be free of the fault."""


@dataclass(frozen=True)
class FaultEntry:
    """One item in the list of faults.

    The fault appeared after `last_good` and no later than `introduced_in`. It disappeared after `last_bad` and no later
    than `fixed_in`. `introduced_exactly` and `fixed_exactly` say that no other stack lies between the two.
    """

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
    affected: list[AffectedCase]
    """The affected cases, worst first."""
    updated: str
    fault: Fault | None
    """None if the entry is a change in one-device results, where nothing tells which stack is right."""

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
        """The range of affected stacks, in words."""
        if self.last_bad == self.introduced_in:
            return self.introduced_in
        return f"{self.introduced_in} to {self.board.label(self.last_bad)}"

    @property
    def introduced(self) -> str:
        """When the fault appeared, in words."""
        if self.last_good is None:
            return f"{self.introduced_in} or earlier"
        return self.introduced_in if self.introduced_exactly else f"after {self.last_good}, by {self.introduced_in}"

    @property
    def fixed(self) -> str:
        """When the fault was fixed, or what is known instead, in words."""
        if self.fixed_in:
            return self.fixed_in if self.fixed_exactly else f"after {self.last_bad}, by {self.fixed_in}"
        if self.fault is None:
            return "does not apply"
        if fixed_counts := Counter(each.fixed_in for each in self.affected if each.fixed_in):
            [(stack, count)] = fixed_counts.most_common(1)
            return f"gone by {stack} in {count} of {len(self.affected)} cases; not confirmed in all"
        if self.status is not Status.PRESENT:
            return f"unknown: last seen in {self.last_bad}"
        return self.outlook if self.board.is_current else f"unknown: {self.outlook}"

    @property
    def outlook(self) -> str:
        """What can be said about a fix for a fault that is still present.

        It is called "not fixed" only if the newest release was measured, since a later one may have fixed it.
        """
        return "not fixed" if self.board.is_current else "nothing later was measured here"


def entries(boards: Sequence[Board]) -> list[FaultEntry]:
    """Lists the faults and the changes in one-device results, board by board and the most recent first."""
    found = []
    for board in boards:
        index_of = {stack: index for index, stack in enumerate(board.history.stacks)}
        board_entries = [*(_entry(board, fault) for fault in board.faults), *_one_device_changes(board)]
        found += sorted(board_entries, key=lambda each: (-index_of[each.last_bad], -index_of[each.introduced_in]))
    return found


def _entry(board: Board, fault: Fault) -> FaultEntry:
    stacks, cases = board.history.stacks, board.history.cases
    episodes = sorted(fault.episodes, key=lambda each: -each.worst[1].severity)
    lead = max((each.lead for each in episodes), key=lambda finding: finding.verdict.severity)
    first, before, after = fault.first, fault.clear_before, fault.clear_after
    fixed = all(each.clear_after < len(stacks) for each in episodes)
    boundaries = [
        (each.case, stacks[index]) for each in episodes for index in (each.first, after) if index < len(stacks)
    ]
    return FaultEntry(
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
        updated=max(cases[case][stack].outcome.measured_at for case, stack in boundaries if stack in cases[case]),
        fault=fault,
    )


def _title(finding: Finding) -> str:
    if finding.verdict is Verdict.DRIFTED and finding.pattern:
        return finding.pattern.capitalize()
    if finding.verdict is Verdict.MISREPORTED and not finding.pattern:
        return "Evaluation reports a wrong loss or metrics"
    return _TITLES.get(finding.kind, f"Training differs from one device's: {finding.kind}")


def _affected(episode: Episode, stacks: list[str]) -> AffectedCase:
    index, verdict = episode.worst
    findings = sorted(episode.findings[index], key=lambda each: -each.verdict.severity)
    fixed_in = stacks[episode.clear_after] if episode.clear_after < len(stacks) else None
    return AffectedCase(episode.case, verdict, stacks[index], "; ".join(each.cause for each in findings), fixed_in)


def _one_device_changes(board: Board) -> Iterator[FaultEntry]:
    """Yields an entry for each stack on which one-device results changed."""
    stacks = board.history.stacks
    for stack, rows in board.table[board.table["changed"]].groupby("stack"):
        cells = [board.history.cases[case][str(stack)] for case in rows["case"]]
        name, since = cells[0].outcome.stack, max(stacks.index(cell.changed_since or "") for cell in cells)
        yield FaultEntry(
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
            affected=[AffectedCase(cell.outcome.case, Difference.CHANGED, name, cell.changed or "") for cell in cells],
            updated=max(cell.outcome.measured_at for cell in cells),
            fault=None,
        )
