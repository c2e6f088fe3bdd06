"""Joins causes that the measurements cannot tell apart, and finds the stacks over which each group shows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from distbench.core.bisections import Traceable
from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.stack_names import order, track_of
from distbench.core.strategies import parse_strategy
from distbench.judge.backends import keras_track
from distbench.judge.faults.families import family_of, is_same_error, rules_out
from distbench.judge.faults.model import Span
from distbench.judge.faults.sightings import Cause, Sighting
from distbench.judge.history import Cell, History
from distbench.judge.narrowing import about, has_parts
from distbench.judge.table import VerdictTable

# Findings of these kinds have a pattern that says what went wrong: an error's message, or a hint about the updates.
_TELLING_KINDS = (Kind.CRASHED, Kind.WRONG_UPDATES)


@dataclass
class Group:
    """The sightings of one fault."""

    sightings: list[Sighting]
    causes: list[Cause]
    witnesses: dict[str, dict[str, Finding]] = field(default_factory=dict)
    """The cases that can show the fault to be absent. Each has the fault's own finding for each of its versions."""
    shown: set[str] = field(default_factory=set)
    """The stacks that have the fault."""
    clear: set[str] = field(default_factory=set)
    """The stacks on which a witness is seen not to have it. Those in `shown` may be among them."""
    guises: list[Sighting] = field(default_factory=list)
    """Those of the sightings in which the fault has another symptom. They neither name it nor show it to be absent."""
    blind: set[tuple[str, str]] = field(default_factory=set)
    """Each witness and machine that never show the fault, not even on a stack where another machine does."""

    @property
    def backend(self) -> str:
        return self.causes[0].backend

    def is_clear(self, case: str, cell: Cell) -> bool:
        """Whether this witness's cell proves the fault absent. A record of another version proves nothing."""
        finding = self.witnesses[case].get(cell.outcome.version)
        return finding is not None and any(
            rules_out(each.judgement, finding) for each in cell.outcomes if (case, each.machine) not in self.blind
        )

    def absorb(self, other: "Group") -> None:
        self.sightings += other.sightings
        self.causes += other.causes
        self.witnesses |= other.witnesses
        self.shown |= other.shown
        self.clear |= other.clear
        self.blind |= other.blind


def groups(table: VerdictTable, sightings: Sequence[Sighting]) -> list[Group]:
    by_cause: dict[Cause, list[Sighting]] = {}
    for each in sightings:
        by_cause.setdefault(each.cause, []).append(each)
    found: list[Group] = []
    for cause in sorted(by_cause, key=lambda each: (len(each.features), each)):
        group = _group_of(table, cause, by_cause[cause])
        if same := next((other for other in found if _is_one_fault(table, other, group)), None):
            same.absorb(group)
        else:
            found.append(group)
    for guise in found[::-1]:
        if host := next((each for each in found if each is not guise and _is_guise_of(table, each, guise)), None):
            host.sightings += guise.sightings
            host.guises += guise.sightings
            host.shown |= guise.shown
            found = [each for each in found if each is not guise]
    return found


def _is_guise_of(table: VerdictTable, host: Group, other: Group) -> bool:
    """Whether a group is the host's fault with another symptom. Its cases need the host's features, or some more."""
    if host.backend != other.backend or any(each.parts or not each.features for each in (*host.causes, *other.causes)):
        return False
    verdict = host.causes[0].family[0].verdict
    if verdict is not other.causes[0].family[0].verdict:
        return False
    if not all(any(set(own.features) <= set(each.features) for own in host.causes) for each in other.causes):
        return False
    if verdict is Verdict.CRASHED:
        return _is_reworded_crash(table, host, other)
    return verdict is Verdict.DRIFTED and _is_fainter_drift(table, host, other)


def _is_reworded_crash(table: VerdictTable, host: Group, other: Group) -> bool:
    """Whether the host's own cases give another error, within its range of Keras and never beside its own error."""
    own = {each.outcome.stack for each in host.sightings if each.cause in host.causes}
    if not (other.witnesses.keys() <= host.witnesses.keys() and other.shown.isdisjoint(own | host.clear)):
        return False
    releases = [order(each) for each in own if track_of(each) == keras_track(host.backend)]
    others = [table.keras_release(each) for each in other.shown]
    return bool(releases) and all(each and min(releases) <= order(each) <= max(releases) for each in others)


def _is_fainter_drift(table: VerdictTable, host: Group, other: Group) -> bool:
    """Whether the two share a stack, and the other has only symptoms of the host, where the host's cases have some."""
    own, others = ({family_of(each.finding) for each in group.sightings} for group in (host, other))
    if not (others <= own and len(other.sightings) < len(host.sightings) and other.shown & host.shown):
        return False
    drifting = {
        stack
        for history, case in itertools.product(table.histories, host.witnesses)
        for stack, cell in history.cases.get(case, {}).items()
        if any(each.verdict is Verdict.DRIFTED and family_of(each) in own for each in cell.judgement.faults)
    }
    return other.shown <= host.shown | drifting


def _group_of(table: VerdictTable, cause: Cause, sightings: list[Sighting]) -> Group:
    group = Group(sightings, [cause], shown={each.outcome.stack for each in sightings})
    direct = [each for each in sightings if family_of(each.finding) == cause.family]
    # Any other case may stay wrong for its own reasons after a fault of ordinary training is fixed.
    ordinary = [
        each for each in direct if not cause.features and table.features_on(cause.backend, each.outcome.case).ordinary
    ]
    # A finding that was not split may stand for several parts, so it cannot show one of them to be mended.
    direct = [each for each in direct if each.finding.trigger] or direct
    for outcome, finding, _ in ordinary or direct or sightings:
        group.witnesses.setdefault(outcome.case, {})[outcome.version] = finding
    histories = [each for each in table.histories if each.backend == cause.backend]
    group.blind = _blind_machines(histories, group)
    for history, case in itertools.product(histories, group.witnesses):
        for stack, cell in history.cases.get(case, {}).items():
            if stack not in group.clear and stack not in group.shown and group.is_clear(case, cell):
                group.clear.add(stack)
    return group


def _blind_machines(histories: Sequence[History], group: Group) -> set[tuple[str, str]]:
    """A fault may need a GPU, or kernels that only some processors have. Other machines cannot show it to be fixed."""
    by_track = {each.track: each for each in histories}
    clear_beside_it = {
        (outcome.case, other.machine)
        for outcome, finding, _ in group.sightings
        for other in by_track[track_of(outcome.stack)].cases[outcome.case][outcome.stack].outcomes
        if other is not outcome and rules_out(other.judgement, finding)
    }
    return clear_beside_it - {(each.outcome.case, each.outcome.machine) for each in group.sightings}


def _is_one_fault(table: VerdictTable, one: Group, other: Group) -> bool:
    """Whether two groups have the same symptom, and either the same trigger or the same range and a common mark.

    A common mark is an error's message, a hint or a feature. Workloads that declare no features need none. A part was
    measured to fail by itself, so its fault is never joined with that of another trigger.
    """
    (kind, pattern), features, backend, parts = other.causes[0]
    if one.causes[0].family[0] is not kind or one.backend != backend:
        return False
    of_parts = bool(parts) or any(each.parts for each in one.causes)
    if of_parts and all(each.features != features for each in one.causes):
        return False
    is_failure = kind.verdict in (Verdict.CRASHED, Verdict.HUNG)
    alike = [
        each.features
        for each in one.causes
        if each.family[1] == pattern or (is_failure and is_same_error(each.family[1], pattern))
    ]
    if features in alike:
        return True
    if of_parts or not (features and any(alike)):
        return False
    same_range = one.shown & other.shown and not (one.shown & other.clear or other.shown & one.clear)
    undeclared = not any(table.features[case].declared for case in (*one.witnesses, *other.witnesses))
    # A law runs other code of Keras's, so there the same hint says little.
    is_telling = kind in _TELLING_KINDS and pattern and (is_failure or _laws(one) & _laws(other))
    common_mark = is_telling or any(set(each) & set(features) for each in alike)
    return bool(same_range and (common_mark or undeclared))


def _laws(group: Group) -> set[str]:
    return {parse_strategy(each.outcome.strategy).law for each in group.sightings}


def spans(table: VerdictTable, group: Group) -> Iterator[Span]:
    """The group's ranges, track by track. A range ends only at a stack that is seen to be free of the fault."""
    findings: dict[str, set[Traceable]] = {}
    for outcome, finding, _ in group.sightings:
        findings.setdefault(outcome.stack, set()).add(Traceable(outcome.case, finding.kind, finding.trigger))
    tracks = set(map(track_of, group.shown))
    for history in (each for each in table.histories if each.track in tracks):
        runs = [
            (is_clear, list(stacks))
            for is_clear, stacks in itertools.groupby(history.stacks, _free_stacks(history, group).__contains__)
        ]
        for index, (is_clear, stacks) in enumerate(runs):
            if not is_clear and not group.shown.isdisjoint(stacks):
                last_good = runs[index - 1][1][-1] if index else None
                next_good = runs[index + 1][1][0] if index + 1 < len(runs) else None
                yield _span(table, history, group, stacks, (last_good, next_good), findings)


def _free_stacks(history: History, group: Group) -> set[str]:
    """The stacks that are seen to be free of the fault, by a case that would have shown it there.

    Where several causes are joined, a case may show the fault on some stacks only. If it does not on the nearest stacks
    that have the fault, it says nothing about a stack beside or between them.
    """
    free = group.clear - group.shown
    if len(group.causes) == 1:
        return free

    def is_clear(case: str, stack: str) -> bool:
        cell = history.cases.get(case, {}).get(stack)
        return cell is not None and group.is_clear(case, cell)

    sighted = {(each.outcome.case, each.outcome.stack) for each in group.sightings}
    runs = [list(stacks) for _, stacks in itertools.groupby(history.stacks, group.shown.__contains__)]
    for before, stacks, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        nearest = before[-1:] + after[:1]
        blind = {
            case
            for case in group.witnesses
            if all((case, each) not in sighted and is_clear(case, each) for each in nearest)
        }
        for stack in free.intersection(stacks) if blind else ():
            clearing = {case for case in group.witnesses if is_clear(case, stack)}
            if clearing and clearing <= blind:
                free.remove(stack)
    return free


def _span(
    table: VerdictTable,
    history: History,
    group: Group,
    stacks: list[str],
    good: tuple[str | None, str | None],
    findings: dict[str, set[Traceable]],
) -> Span:
    """The range among consecutive `stacks` that are not clear. `good` has the clear stack on either side, if any."""
    shown = [each for each in stacks if each in group.shown]
    first, last = shown[0], shown[-1]
    last_good, fixed_in = good
    witnesses = {each.case for stack in shown for each in findings[stack]} & group.witnesses.keys()
    # The same failing part shows in several cases, of which not all need to have been measured again.
    needed = [case for case in witnesses if not group.causes[0].parts or fixed_in in history.cases[case]]
    if not all(first_clear(history, group, case, last) for case in needed):
        fixed_in = None

    def hidden(some: list[str]) -> list[str]:
        cells, parts = [history.cases[case] for case in witnesses], group.causes[0].parts

        def is_wrong(cell: Cell) -> bool:
            return has_parts(cell.judgement, parts) and bool(about(cell.judgement, parts).faults)

        return [stack for stack in some if any(stack in each and is_wrong(each[stack]) for each in cells)]

    before, after = hidden(stacks[: stacks.index(first)]), hidden(stacks[stacks.index(last) + 1 :])
    return Span(
        history.track,
        last_good,
        first,
        last,
        fixed_in,
        introduced_exactly=bool(last_good and table.follows(last_good, first)),
        fixed_exactly=bool(fixed_in and table.follows(last, fixed_in)),
        hidden_from=before[0] if before else None,
        hidden_until=after[-1] if after else None,
        introduced_by=table.culprit(last_good, first, findings[first], "introduced") if last_good else None,
        fixed_by=table.culprit(last, fixed_in, findings[last], "fixed") if fixed_in else None,
    )


def first_clear(history: History, group: Group, case: str, after: str) -> str | None:
    """The first stack after this one on which a witness is seen to be free of the fault."""
    cells, later = history.cases[case], history.stacks[history.stacks.index(after) + 1 :]
    return next((stack for stack in later if stack in cells and group.is_clear(case, cells[stack])), None)
