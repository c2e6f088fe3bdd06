"""Lays outcomes out by track, case and stack."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from distbench.core.findings import Judgement
from distbench.core.stack_names import order, track_of
from distbench.judge.outcome import Outcome
from distbench.judge.references import Differences, Fingerprint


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
    differences: dict[str, Differences]
    """By workload, among its references on every track."""


def split_case(case: str) -> tuple[str, str]:
    workload, _, strategy = case.rpartition("/")
    return workload, strategy


def case_order(case: str) -> tuple[str, int, str]:
    """By workload, with `single` first and mirrored-8 ahead of mirrored-16."""
    workload, strategy = split_case(case)
    return workload, len(strategy), strategy


def histories(outcomes: Iterable[Outcome]) -> list[History]:
    """Of one machine's outcomes. Where a case has several on a stack, that of the latest version counts."""
    by_time = sorted(outcomes, key=lambda each: each.measured_at)
    current = {each.workload: each.version for each in by_time}
    by_time.sort(key=lambda each: each.version == current[each.workload])
    tracks: dict[str, dict[str, dict[str, Outcome]]] = defaultdict(lambda: defaultdict(dict))
    prints: dict[str, list[Fingerprint | None]] = defaultdict(list)
    for each in by_time:
        tracks[track_of(each.stack)][each.case][each.stack] = each
        prints[each.workload].append(each.fingerprint)
    differences = {workload: Differences(own) for workload, own in prints.items()}
    found = []
    for track, cases in sorted(tracks.items()):
        stacks = sorted(set().union(*cases.values()), key=order)
        lines = {case: filter(None, map(cases[case].get, stacks)) for case in sorted(cases, key=case_order)}
        cells = {case: _cells(line, current, differences) for case, line in lines.items()}
        found.append(History(track, stacks, cells, differences))
    return found


def _cells(line: Iterable[Outcome], current: dict[str, str], differences: dict[str, Differences]) -> dict[str, Cell]:
    cells = {}
    previous: dict[str, Outcome] = {}
    with_reference: dict[str, Outcome] = {}
    for each in line:
        since = with_reference.get(each.version, each)
        changed = differences[each.workload].between(since.fingerprint, each.fingerprint)
        outdated = each.version != current[each.workload]
        cells[each.stack] = Cell(each, outdated, previous.get(each.version), changed, changed and since.stack)
        previous[each.version] = each
        if each.fingerprint:
            with_reference[each.version] = each
    return cells
