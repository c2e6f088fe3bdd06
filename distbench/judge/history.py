"""Arranges outcomes in a table for each track, with a row for each case and a column for each stack."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from distbench.core.findings import Judgement
from distbench.core.stack_names import order, track_of
from distbench.judge.outcome import Outcome
from distbench.judge.references import Fingerprint, ReferenceDifferences


@dataclass(frozen=True)
class Cell:
    """One case's outcome on one stack, and how it relates to the earlier stacks of the track."""

    outcome: Outcome
    outdated: bool
    """Whether it was measured with another version of the workload or the method than the workload's latest record."""
    previous: Outcome | None
    """The case's outcome on the nearest earlier stack that has a record of the same version."""
    changed: str | None
    """How the results on one device differ from those on `changed_since`, or None if they do not."""
    changed_since: str | None
    """The nearest earlier stack that has a reference of the same version. It is None unless `changed` is set."""

    @property
    def judgement(self) -> Judgement:
        return self.outcome.judgement


@dataclass(frozen=True)
class History:
    """One track's cells, by case and then by stack, oldest first."""

    track: str
    stacks: list[str]
    cases: dict[str, dict[str, Cell]]
    differences: dict[str, ReferenceDifferences]
    """For each workload, the differences among its references on all tracks."""


def split_case(case: str) -> tuple[str, str]:
    """Splits a case's name into its workload and its strategy."""
    workload, _, strategy = case.rpartition("/")
    return workload, strategy


def case_order(case: str) -> tuple[str, int, str]:
    """A sort key that orders cases by workload, with `single` first and mirrored-8 ahead of mirrored-16."""
    workload, strategy = split_case(case)
    return workload, len(strategy), strategy


def histories(outcomes: Iterable[Outcome]) -> list[History]:
    """Builds the history of each track from one machine's outcomes.

    If a case has several outcomes on one stack, the one with the workload's latest version counts.
    """
    by_time = sorted(outcomes, key=lambda each: each.measured_at)
    current = {each.workload: each.version for each in by_time}
    by_time.sort(key=lambda each: each.version == current[each.workload])
    tracks: dict[str, dict[str, dict[str, Outcome]]] = defaultdict(lambda: defaultdict(dict))
    fingerprints: dict[str, list[Fingerprint | None]] = defaultdict(list)
    for each in by_time:
        tracks[track_of(each.stack)][each.case][each.stack] = each
        fingerprints[each.workload].append(each.fingerprint)
    differences = {workload: ReferenceDifferences(of_workload) for workload, of_workload in fingerprints.items()}
    found = []
    for track, cases in sorted(tracks.items()):
        stacks = sorted(set().union(*cases.values()), key=order)
        by_case = {case: filter(None, map(cases[case].get, stacks)) for case in sorted(cases, key=case_order)}
        cells = {case: _cells(in_order, current, differences) for case, in_order in by_case.items()}
        found.append(History(track, stacks, cells, differences))
    return found


def _cells(
    outcomes: Iterable[Outcome], current: dict[str, str], differences: dict[str, ReferenceDifferences]
) -> dict[str, Cell]:
    """Builds one case's cells from its outcomes, oldest stack first. `current` has each workload's latest version."""
    cells = {}
    previous: dict[str, Outcome] = {}
    with_reference: dict[str, Outcome] = {}
    for each in outcomes:
        since = with_reference.get(each.version, each)
        changed = differences[each.workload].between(since.fingerprint, each.fingerprint)
        outdated = each.version != current[each.workload]
        cells[each.stack] = Cell(each, outdated, previous.get(each.version), changed, changed and since.stack)
        previous[each.version] = each
        if each.fingerprint:
            with_reference[each.version] = each
    return cells
