"""Arranges the outcomes of all machines in a grid for each track, with a row for each case and a column for each stack.

A verdict is reached against the same machine's own reference, so verdicts from different machines can share a grid.
Timings cannot: whoever compares them takes one machine's outcomes, from `History.lines`.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from distbench.core.findings import Judgement, Verdict
from distbench.core.stack_names import RELEASE_TRACKS, backend_name, order, track_of
from distbench.judge.outcome import Outcome
from distbench.judge.references import Fingerprint, ReferenceDifferences


class Cell(NamedTuple):
    """One case's outcomes on one stack, and how they relate to the earlier stacks of the track."""

    outcomes: tuple[Outcome, ...]
    """One for each machine that measured it, with the worst first."""
    outdated: bool
    """Whether it was measured with another version of the workload or the method than its backend's latest record."""
    changed: str | None
    """How the results on one device differ from those on `changed_since`, or None if they do not."""
    changed_since: str | None
    """The same machine's nearest earlier stack with a reference of the same version. None unless `changed` is set."""
    changed_on: tuple[str, ...]
    """The machines that see a change here. One that skipped stacks may see a change that another has placed earlier."""

    @property
    def outcome(self) -> Outcome:
        """The outcome that stands for the cell. A fault on any machine counts, so it is the worst."""
        return self.outcomes[0]

    @property
    def judgement(self) -> Judgement:
        return self.outcomes[0].judgement

    @property
    def disagreement(self) -> str | None:
        """Each machine's verdict, if the machines that ran the case do not all give the same."""
        if len(self.outcomes) == 1:
            return None
        ran = [each for each in self.outcomes if each.judgement.verdict is not Verdict.SKIPPED]
        if len({each.judgement.verdict for each in ran}) < 2:
            return None
        return "machines disagree: " + ", ".join(f"{each.judgement.verdict} on {each.machine}" for each in ran)

    def on(self, machine: str) -> Outcome | None:
        return next((each for each in self.outcomes if each.machine == machine), None)


@dataclass(frozen=True)
class History:
    """One track's cells, by case and then by stack, oldest first."""

    track: str
    stacks: list[str]
    cases: dict[str, dict[str, Cell]]
    differences: dict[str, ReferenceDifferences]
    """For each workload, the differences among its references on all tracks."""

    @property
    def backend(self) -> str:
        return backend_name(self.track)

    @functools.cached_property
    def lines(self) -> dict[str, dict[str, list[Outcome]]]:
        """For each case, each machine's outcomes, oldest stack first. The machine with the most timings comes first."""
        return {case: _by_machine(cells.values()) for case, cells in self.cases.items()}


def _by_machine(cells: Iterable[Cell]) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = {}
    for cell in cells:
        for each in cell.outcomes:
            found.setdefault(each.machine, []).append(each)
    return dict(sorted(found.items(), key=lambda item: (-sum(each.timed for each in item[1]), item[0])))


def split_case(case: str) -> tuple[str, str]:
    """Splits a case's name into its workload and its strategy."""
    workload, _, strategy = case.rpartition("/")
    return workload, strategy


def case_order(case: str) -> tuple[str, int, str]:
    """A sort key that orders cases by workload, with `single` first and mirrored-8 ahead of mirrored-16."""
    workload, strategy = split_case(case)
    return workload, len(strategy), strategy


def track_order(track: str) -> tuple[int, str]:
    """A sort key that puts the tracks of releases ahead of commits, nightlies and other combinations."""
    return RELEASE_TRACKS.index(track) if track in RELEASE_TRACKS else len(RELEASE_TRACKS), track


def histories(outcomes: Iterable[Outcome]) -> list[History]:
    """Builds the history of each track.

    If a case has outcomes of several versions on one stack, those with the workload's latest version count. Each
    backend has its own versions.
    """
    by_time = sorted(outcomes, key=lambda each: each.measured_at)
    current: dict[str, dict[str, str]] = defaultdict(dict)
    for each in by_time:
        current[backend_name(each.stack)][each.workload] = each.version
    by_time.sort(key=lambda each: each.version == current[backend_name(each.stack)][each.workload])
    tracks: dict[str, dict[str, dict[str, list[Outcome]]]] = defaultdict(lambda: defaultdict(dict))
    fingerprints: dict[str, list[Fingerprint | None]] = defaultdict(list)
    for each in by_time:
        by_stack = tracks[track_of(each.stack)][each.case]
        if others := by_stack.get(each.stack):
            others = [other for other in others if other.version == each.version and other.machine != each.machine]
            by_stack[each.stack] = sorted([each, *others], key=_worst_first)
        else:
            by_stack[each.stack] = [each]
        fingerprints[each.workload].append(each.fingerprint)
    differences = {workload: ReferenceDifferences(of_workload) for workload, of_workload in fingerprints.items()}
    found = []
    for track in sorted(tracks, key=track_order):
        cases = tracks[track]
        stacks = sorted(set().union(*cases.values()), key=order)
        by_case = {case: filter(None, map(cases[case].get, stacks)) for case in sorted(cases, key=case_order)}
        cells = {
            case: _cells(in_order, current[backend_name(track)], differences) for case, in_order in by_case.items()
        }
        found.append(History(track, stacks, cells, differences))
    return found


def _worst_first(outcome: Outcome) -> tuple[float, int, bool, str]:
    judgement = outcome.judgement
    return -judgement.verdict.severity, -len(judgement.findings), not outcome.timed, outcome.machine


def _cells(
    by_stack: Iterable[list[Outcome]], current: dict[str, str], differences: dict[str, ReferenceDifferences]
) -> dict[str, Cell]:
    """Builds one case's cells from its outcomes, oldest stack first. `current` has each workload's latest version."""
    cells = {}
    with_reference: dict[tuple[str, str], Outcome] = {}
    last_change: dict[str, str] = {}
    for outcomes in by_stack:
        worst = outcomes[0]
        changes = []
        for each in outcomes:
            since = with_reference.get((each.machine, each.version), each)
            if since is not each and (
                change := differences[each.workload].between(since.fingerprint, each.fingerprint)
            ):
                changes.append((since.stack, change, each.machine))
            if each.fingerprint:
                with_reference[each.machine, each.version] = each
        changed = changed_since = None
        machines: tuple[str, ...] = ()
        if changes:
            machines = tuple(machine for *_, machine in changes)
            stack, change, _ = max(changes, key=lambda each: order(each[0]))
            if worst.version not in last_change or order(last_change[worst.version]) <= order(stack):
                changed, changed_since, last_change[worst.version] = change, stack, worst.stack
        outdated = worst.version != current[worst.workload]
        cells[worst.stack] = Cell(tuple(outcomes), outdated, changed, changed_since, machines)
    return cells
