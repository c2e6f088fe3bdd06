"""The table of verdicts and the list of faults, reduced to what deciding an upgrade needs.

It is small enough to ship in the wheel and to load in a browser, so `advise` and the site answer from the same data.
"""

import functools
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from distbench.core.findings import Judgement
from distbench.core.laws import Law
from distbench.core.stack_names import backend_name, order
from distbench.core.strategies import parse_strategy
from distbench.judge.backends import BACKEND_TITLES
from distbench.judge.faults.model import Fault
from distbench.judge.features import Features
from distbench.judge.narrowing import about, parts_of
from distbench.judge.references import describe_changes, of_part
from distbench.judge.speed import Speed
from distbench.project.features import supplementary_workloads

if TYPE_CHECKING:
    from distbench.judge.faults.listing import FaultList
    from distbench.judge.outcome import Outcome
    from distbench.judge.table import VerdictTable


@dataclass(frozen=True)
class State:
    """How a case fared. Many stacks share one state."""

    judgement: Judgement
    version: str
    """It is the same on every backend, as far as the workload's code is known to be."""
    own_file: str | None
    faults: tuple[str, ...]
    """The ids of the faults that it shows."""


class Result(NamedTuple):
    """One case on one stack and machine. Each field is an index into a list of the summary or of the case."""

    stack: int
    machine: int
    state: int
    reference: int
    """The row and column of its one-device results in `CaseSummary.changes`."""


class TimedPair(NamedTuple):
    machine: int
    old: int
    new: int
    speed: Speed


class PartChanges(NamedTuple):
    """How the results of one part of a workload differ between stacks."""

    rows: list[int]
    """For each `Result.reference`, the part's row and column in `changes`."""
    changes: list[list[str | None]]


@dataclass(frozen=True)
class CaseSummary:
    case: str
    features: Features
    """They are in the words of the default backend, until `Summary.on_backend` translates them."""
    states: list[State]
    results: list[Result]
    """They are ordered by stack, and within a stack with the worst first."""
    changes: list[list[str | None]]
    """How the results on one device differ, by the old and the new `Result.reference`."""
    speeds: list[TimedPair]
    lacking: tuple[str, ...] = ()
    """The backends that can never run the case."""
    parts: tuple[str, ...] = ()
    """The parts that the workload has on any stack. They are among its features."""
    part_changes: dict[str, PartChanges] = field(default_factory=dict)
    """The changes of each part that has any. Those that belong to no part are listed under ""."""
    chosen_parts: tuple[str, ...] = ()
    """The parts to which `for_features` has narrowed the case. There are none if it is whole."""

    @functools.cached_property
    def failing_parts(self) -> set[str]:
        """The parts that have a finding in this case, on any stack."""
        return {part for state in self.states for each in state.judgement.faults for part in parts_of(each)}

    @property
    def is_supplementary(self) -> bool:
        """Whether it is a built-in case of a law, of parts or of a supplementary workload. Those have few results."""
        workload, _, strategy = self.case.rpartition("/")
        is_extra = self.parts or parse_strategy(strategy).law or workload in supplementary_workloads()
        return not self.features.own and bool(is_extra)

    def for_features(self, used: Collection[str]) -> "CaseSummary":
        """The case without the findings and the changes of other parts, if some of its parts are all that is used."""
        chosen = tuple(each for each in self.features.of_workload if each in used)
        if not (chosen and set(chosen) <= set(self.parts)):
            return self
        states = [replace(each, judgement=about(each.judgement, chosen)) for each in self.states]
        references = range(len(self.changes))
        changes = [
            [describe_changes(self._changed(old, new, ("", *chosen))) for new in references] for old in references
        ]
        return replace(self, states=states, changes=changes, chosen_parts=chosen)

    def _changed(self, old: int, new: int, parts: Collection[str]) -> dict[str | None, str]:
        texts = ((part, own.changes[own.rows[old]][own.rows[new]]) for part, own in self.part_changes.items())
        return {part: text for part, text in texts if text and part in parts}

    def changed_parts(self, old: int, new: int) -> list[str]:
        """The parts that differ between two values of `Result.reference`."""
        return [part or "" for part in self._changed(old, new, self.part_changes)]

    def concerns(self, fault: Fault) -> bool:
        """Whether a fault of this case is one of its chosen parts, or of the workload as a whole."""
        return not self.chosen_parts or fault.shows_with_parts(self.chosen_parts)

    @functools.cached_property
    def by_stack(self) -> dict[int, list[Result]]:
        found: dict[int, list[Result]] = {}
        for each in self.results:
            found.setdefault(each.stack, []).append(each)
        return found


class StackEntry(NamedTuple):
    name: str
    track: str
    keras_release: int | None
    """The index of the stack on its backend's Keras track that has the same Keras release."""


@dataclass(frozen=True)
class Summary:
    measured_at: str
    """When the newest record was measured."""
    machines: list[str]
    stacks: list[StackEntry]
    """Track by track and oldest first. A track of releases has all that are known, measured or not."""
    cases: list[CaseSummary]
    faults: list[Fault]

    @functools.cached_property
    def index_of(self) -> dict[str, int]:
        return {stack.name: index for index, stack in enumerate(self.stacks)}

    @functools.cached_property
    def features(self) -> list[str]:
        """The features of all cases, in the words of each backend."""
        named = (_features_on(backend, each) for backend in BACKEND_TITLES for each in self.cases)
        return sorted({name for each in named for name in each.names}, key=str.lower)

    def on_backend(self, backend: str, coming_from: str | None = None) -> "Summary":
        """The summary with the cases that an answer about a stack of this backend rests on, in the backend's words.

        A built-in case counts if the backend can run it and was measured with it. A user's case always counts, unless
        neither this backend nor the one that the user comes from can run it. site/static/summary.js does the same.
        """
        places = {index for index, each in enumerate(self.stacks) if backend_name(each.track) == backend}

        def counts(case: CaseSummary) -> bool:
            if case.features.own:
                return not {backend, coming_from or backend} <= set(case.lacking)
            return backend not in case.lacking and any(each.stack in places for each in case.results)

        cases = [replace(each, features=_features_on(backend, each)) for each in self.cases if counts(each)]
        return replace(self, cases=cases)

    def is_measured(self, stack: str) -> bool:
        return any(self.index_of.get(stack) in each.by_stack for each in self.cases)

    def on_machine(self, machine: str) -> "Summary":
        """The summary with only one machine's results."""
        kept = self.machines.index(machine)
        cases = [
            replace(
                case,
                results=[each for each in case.results if each.machine == kept],
                speeds=[each for each in case.speeds if each.machine == kept],
            )
            for case in self.cases
        ]
        faults = [each for each in self.faults if machine in each.machines]
        return replace(self, cases=[each for each in cases if each.results], faults=faults)


def _features_on(backend: str, case: CaseSummary) -> Features:
    return case.features.on(backend, case.case.rpartition("/")[2])


def summarise(table: "VerdictTable", faults: "FaultList") -> Summary:
    names = [
        (name, history.track)
        for history in table.histories
        for name in sorted({*history.stacks, *table.releases.get(history.track, ())}, key=order)
    ]
    index_of = {name: index for index, (name, _) in enumerate(names)}
    stacks = [StackEntry(name, track, index_of.get(table.keras_release(name) or name)) for name, track in names]
    speeds: dict[str, list[tuple[str, TimedPair]]] = {}
    for number, machine in enumerate(table.machines):
        for (case, version, old, new), speed in sorted(table.speeds[machine].items()):
            if old in index_of and new in index_of:
                speeds.setdefault(case, []).append(
                    (table.common_version(version), TimedPair(number, index_of[old], index_of[new], _rounded(speed)))
                )
    cases = [_case_summary(table, faults, case, index_of, speeds.get(case, [])) for case in table.features]
    return Summary(table.measured_at, table.machines, stacks, cases, faults.entries)


def _case_summary(
    table: "VerdictTable", faults: "FaultList", case: str, index_of: dict[str, int], speeds: list[tuple[str, TimedPair]]
) -> CaseSummary:
    cells = (cell for history in table.histories for cell in history.cases.get(case, {}).values())
    outcomes: list[Outcome] = [each for cell in cells for each in cell.outcomes]
    differences = table.histories[0].differences[outcomes[0].workload]
    references, changes = differences.table(each.fingerprint for each in outcomes)
    members = dict(zip(references, (each.fingerprint for each in outcomes), strict=True)).values()
    part_changes = {
        part: PartChanges(*own.table(of_part(each, part) for each in members))
        for part, own in differences.of_parts.items()
    }
    states: dict[tuple[Judgement, str, str | None, tuple[str, ...]], int] = {}
    results = [
        Result(
            index_of[each.stack],
            table.machines.index(each.machine),
            states.setdefault(
                (each.judgement, table.common_version(each.version), each.own_file, faults.of(each)), len(states)
            ),
            reference,
        )
        for each, reference in zip(outcomes, references, strict=True)
    ]
    versions = {
        (result.machine, result.stack): table.common_version(each.version)
        for result, each in zip(results, outcomes, strict=True)
    }
    current = [
        pair
        for version, pair in speeds
        if versions.get((pair.machine, pair.old)) == versions.get((pair.machine, pair.new)) == version
    ]
    listed = [State(_with_finite_sizes(judgement), *rest) for judgement, *rest in states]  # type: ignore[arg-type]
    lacking = tuple(backend for backend, cases in table.lacking.items() if case in cases)
    parts = tuple(dict.fromkeys(part for each in listed for part in each.judgement.parts))
    features = _with_parts(table.features[case], parts, outcomes[0].strategy)
    return CaseSummary(case, features, listed, results, changes, current, lacking, parts, part_changes)


def _with_parts(features: Features, parts: tuple[str, ...], strategy: str) -> Features:
    """Adds a workload's parts to its features.

    Nobody chooses sparse gradients, and under `dense` it is the plain run that is at fault. So that law's case speaks
    for the workload's features with no further condition.
    """
    of_workload, of_strategy = tuple(dict.fromkeys(features.of_workload + parts)), features.of_strategy
    if of_workload and parse_strategy(strategy).law == Law.DENSE:
        of_strategy = tuple(each for each in of_strategy if each != Law.DENSE.feature)
    names = tuple(dict.fromkeys(features.names + parts))
    return replace(features, names=names, of_workload=of_workload, of_strategy=of_strategy)


def _rounded(speed: Speed) -> Speed:
    """Drops the digits that depend on the version of SciPy, so that the same results give the same summary."""
    ratio, low, high, seconds = (
        float(f"{each:.6g}") for each in (speed.ratio, speed.low, speed.high, speed.old_seconds)
    )
    return replace(speed, ratio=ratio, low=low, high=high, old_seconds=seconds)


def _with_finite_sizes(judgement: Judgement) -> Judgement:
    """Caps an infinite size at the largest float, because JSON has no infinity."""
    findings = (replace(each, size=min(sys.float_info.max, each.size)) for each in judgement.findings)
    return replace(judgement, findings=tuple(findings))
