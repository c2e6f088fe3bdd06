"""Lays outcomes out by track, case and stack."""

from collections.abc import Iterable
from dataclasses import dataclass

from distbench.judge.findings import Judgement
from distbench.judge.outcome import Outcome
from distbench.judge.references import Differences
from distbench.stacks.names import order, track_of


@dataclass(frozen=True)
class Cell:
    outcome: Outcome
    outdated: bool
    """Measured with another version of the workload or the method than the workload's latest record."""
    previous: Outcome | None
    """The case on the track's nearest earlier stack that has a record of the same version."""
    changed: str | None
    """What moved on one device since `changed_since`, the nearest such stack that has a reference."""
    changed_since: str | None

    @property
    def judgement(self) -> Judgement:
        return self.outcome.judgement


@dataclass(frozen=True)
class History:
    """One track's cells, by case and then by stack, oldest first."""

    track: str
    stacks: list[str]
    cases: dict[str, dict[str, Cell]]


def case_order(case: str) -> tuple[str, int, str]:
    """By workload, with `single` first and mirrored-8 ahead of mirrored-16."""
    workload, _, strategy = case.rpartition("/")
    return workload, len(strategy), strategy


def histories(outcomes: Iterable[Outcome]) -> list[History]:
    """Of one machine's outcomes. Where a case has several on a stack, that of the latest version counts."""
    by_time = sorted(outcomes, key=lambda each: each.measured_at)
    current = {each.workload: each.version for each in by_time}
    by_time.sort(key=lambda each: each.version == current[each.workload])
    tracks: dict[str, dict[str, dict[str, Outcome]]] = {}
    for each in by_time:
        tracks.setdefault(track_of(each.stack), {}).setdefault(each.case, {})[each.stack] = each
    found = []
    for track, cases in sorted(tracks.items()):
        stacks = sorted(set().union(*cases.values()), key=order)
        lines = {case: [cases[case][stack] for stack in stacks if stack in cases[case]] for case in cases}
        found.append(
            History(track, stacks, {case: _cells(lines[case], current) for case in sorted(cases, key=case_order)})
        )
    return found


def _cells(line: list[Outcome], current: dict[str, str]) -> dict[str, Cell]:
    differences = Differences([each.fingerprint for each in line])
    cells = {}
    previous: dict[str, Outcome] = {}
    with_reference: dict[str, int] = {}
    for index, each in enumerate(line):
        since = with_reference.get(each.version, index)
        changed = differences.between(since, index)
        outdated = each.version != current[each.workload]
        cells[each.stack] = Cell(each, outdated, previous.get(each.version), changed, changed and line[since].stack)
        previous[each.version] = each
        if each.fingerprint:
            with_reference[each.version] = index
    return cells
