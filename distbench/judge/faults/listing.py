"""Builds the list of faults from the table of verdicts. docs/reference/method.md#faults has the rules."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.stack_names import order, track_of
from distbench.core.strategies import parse_strategy
from distbench.judge.backends import DEFAULT_BACKEND, backend_parts
from distbench.judge.faults.changes import one_device_changes
from distbench.judge.faults.culprits import with_culprits
from distbench.judge.faults.families import family_of
from distbench.judge.faults.first_release import earlier_ids
from distbench.judge.faults.grouping import Group, first_clear, groups, spans
from distbench.judge.faults.model import AffectedCase, Fault, Span, Status
from distbench.judge.faults.notes import note_on, with_notes
from distbench.judge.faults.sightings import Sighting, sightings
from distbench.judge.faults.titles import naming_backend, symptom, trigger_name, with_distinct_titles
from distbench.judge.features import ONE_DEVICE_KIND, fewest_features
from distbench.judge.history import Cell, History, case_order, split_case, track_order
from distbench.judge.outcome import Outcome
from distbench.judge.table import VerdictTable
from distbench.system.digests import names_digest


@dataclass(frozen=True)
class FaultList:
    entries: list[Fault]
    """The open faults first, then the others from the most recent, and last the changes on one device."""
    ids: dict[tuple[str, str, str], dict[Finding, str]]
    """For each case, stack and machine that has findings, the id of each finding's fault."""
    from_changes: dict[tuple[str, str, str], list[str]]
    """By the same keys, the ids of the faults that only a comparison with other stacks shows there."""

    def id_of(self, outcome: Outcome, finding: Finding) -> str:
        return self.ids[_place(outcome)][finding]

    def of(self, outcome: Outcome) -> tuple[str, ...]:
        """The ids of the faults that an outcome shows, with that of its worst finding first."""
        by_finding = self.ids.get(place := _place(outcome))
        found = [by_finding[each] for each in outcome.judgement.faults] if by_finding else []
        return tuple(dict.fromkeys([*found, *self.from_changes.get(place, ())]))

    def in_cells(self, cells: Iterable[Cell]) -> list[str]:
        """The ids of the faults that these cells show on any machine, each once."""
        return list(dict.fromkeys(name for cell in cells for each in cell.outcomes for name in self.of(each)))


def _place(outcome: Outcome) -> tuple[str, str, str]:
    return outcome.case, outcome.stack, outcome.machine


def list_faults(table: VerdictTable) -> FaultList:
    entries = []
    ids: dict[tuple[str, str, str], dict[Finding, str]] = {}
    by_finding: dict[tuple[str, str, Kind], str] = {}
    for group in _joined_by_notes(table, groups(table, sightings(table))):
        entries.append(entry := _entry(table, group))
        for outcome, finding, _ in group.sightings:
            ids.setdefault(_place(outcome), {})[finding] = entry.id
            by_finding[outcome.case, outcome.stack, finding.kind] = entry.id
    # An entry of the first release may have mixed several faults. Its id goes to the one with most of its findings.
    earlier: dict[str, set[str]] = {}
    released = (history for history in table.histories if history.backend == DEFAULT_BACKEND)
    for name, findings in (each for history in released for each in earlier_ids(history)):
        [(now, _)] = Counter(by_finding[each] for each in findings).most_common(1)
        earlier.setdefault(now, set()).add(name)
    changes = one_device_changes(table, entries, FaultList(entries, ids, {}).id_of)
    for name, others in changes.explained.items():
        earlier.setdefault(name, set()).update(others)
    entries = [
        replace(each, also_known_as=(*each.also_known_as, *sorted(earlier.get(each.id, ())))) for each in entries
    ]
    from_changes: dict[tuple[str, str, str], list[str]] = {}
    for outcome, name in changes.wrong:
        from_changes.setdefault(_place(outcome), []).append(name)
    entries = [with_notes(each) for each in (*entries, *changes.entries)]
    return FaultList(with_distinct_titles(_in_order(entries)), ids, from_changes)


def _joined_by_notes(table: VerdictTable, found: list[Group]) -> list[Group]:
    """Joins the groups to which one note applies, since a script has shown that they have the same cause."""
    joined: dict[str | int, Group] = {}
    for index, group in sorted(enumerate(found), key=lambda each: not _has_own_note(table, each[1])):
        if (key := note_on(_ids(table, group)).get("id", index)) in joined:
            joined[key].absorb(group)
        else:
            joined[key] = group
    return list(joined.values())


def _has_own_note(table: VerdictTable, group: Group) -> bool:
    ids = _ids(table, group)
    return note_on(ids).get("id") in ids


def _in_order(entries: list[Fault]) -> list[Fault]:
    def severity(fault: Fault) -> float:
        """Faults that train on in silence come before crashes, which a user cannot miss."""
        verdict = Verdict.OK if fault.is_change else Verdict(fault.verdict)
        return 0 if verdict in (Verdict.CRASHED, Verdict.HUNG) else verdict.severity

    entries = sorted(entries, key=lambda each: (bool(each.triggers), -severity(each), each.title))
    entries.sort(key=lambda each: order(each.main_spans[-1].last_bad), reverse=True)
    return sorted(entries, key=lambda each: (each.is_change, track_order(each.track), not each.is_open))


def _entry(table: VerdictTable, group: Group) -> Fault:
    ranges = with_culprits(table, list(spans(table, group)))
    last = [each for each in ranges if each.track == ranges[0].track][-1]
    history = next(each for each in table.histories if each.track == last.track)
    by_case: dict[str, list[Sighting]] = {}
    for each in group.sightings:
        by_case.setdefault(each.outcome.case, []).append(each)
    affected = [_affected(history, group, last, own) for own in by_case.values()]
    affected.sort(key=lambda each: (each.case not in group.witnesses, case_order(each.case)))
    affected.sort(key=lambda each: -Verdict(each.verdict).severity)
    newest = [
        _affected(history, group, last, own)
        for case in sorted(by_case, key=lambda case: (len(table.features[case].distinctive), case_order(case)))
        if (own := [each for each in by_case[case] if each.outcome.stack == last.last_bad])
    ]
    example = max(newest, key=lambda each: (each.case in group.witnesses, Verdict(each.verdict).severity))
    feature_sets = fewest_features(each.features for each in group.causes if each.features)
    name, title = _name_and_title(table, group, feature_sets)
    ids = _ids(table, group)
    noted = note_on(ids).get("id")
    ids.sort(key=lambda each: each != noted)  # a published address stays the first when a plainer case is added
    parts = tuple(dict.fromkeys(part for each in group.causes for part in each.parts))
    measured_later = any(
        order(stack) > order(last.last_bad) and cell.judgement.verdict is not Verdict.SKIPPED
        for case in group.witnesses
        for stack, cell in history.cases.get(case, {}).items()
    )
    edges = {stack for each in ranges for stack in (each.introduced_in, each.fixed_in) if stack in history.stacks}
    return Fault(
        id=ids[0],
        also_known_as=tuple(ids[1:]),
        title=naming_backend(title, group.backend),
        name=name,
        triggers=tuple(dict.fromkeys(feature for each in feature_sets for feature in each)),
        verdict=affected[0].verdict,
        status=_status(history, last),
        is_open=not measured_later,
        machines=tuple(sorted({each.outcome.machine for each in group.sightings})),
        spans=ranges,
        affected=tuple(affected),
        example=example,
        absent_from=tuple(
            max(clear, key=order)
            for track in table.releases
            if all(each.track != track for each in ranges)
            and (clear := [stack for stack in group.clear if track_of(stack) == track])
        ),
        symptoms=tuple(sorted({family_of(each.finding) for each in group.sightings})),
        parts=parts,
        alternatives=tuple(feature_sets) if parts else (),
        updated=max(
            row[stack].outcome.measured_at
            for row in (history.cases.get(case, {}) for case in by_case)
            for stack in edges & row.keys()
        ),
    )


def _status(history: History, last: Span) -> Status:
    if last.fixed_in:
        return Status.FIXED
    return Status.PRESENT if last.last_bad == history.stacks[-1] else Status.UNKNOWN


def _ids(table: VerdictTable, group: Group) -> list[str]:
    """An id for each case that could stand for the fault alone, with that of the plainest case first.

    An id is made from the symptom, the case's name and the backend, and from no stack, machine or declared feature. So
    it still leads to the fault after more is measured, although another may then come first.
    """
    backend = backend_parts(group.backend)

    def stands_alone(sighting: Sighting) -> bool:
        """It does not if its cause is that of the workload's plain run, since the case may have a fault of its own."""
        outcome, _, cause = sighting
        return set(table.features_on(group.backend, outcome.case).of_strategy) <= set(cause.features)

    seen = {
        (each.cause.family, each.outcome.case if each.cause.features else "")
        for each in group.sightings
        if not each.cause.parts and (not each.cause.features or stands_alone(each))
    }
    guises = {(each.cause.family, each.outcome.case) for each in group.guises}
    in_order = sorted(
        seen, key=lambda each: (each in guises, len(table.features[each[1]].of_strategy) if each[1] else 0, each)
    )
    of_parts = sorted(each for each in group.causes if each.parts)
    return [
        *(names_digest(*family, case, *backend) for family, case in in_order),
        *(each.part_id for each in of_parts),
    ]


def _name_and_title(table: VerdictTable, group: Group, feature_sets: Sequence[tuple[str, ...]]) -> tuple[str, str]:
    own = [each for each in group.sightings if each.cause in group.causes]
    direct = [each for each in own if family_of(each.finding) == each.cause.family] or own[:1]
    laws = {parse_strategy(each.outcome.strategy).law for each in direct}
    what = symptom(max((each.finding for each in direct), key=lambda each: each.verdict.severity), min(laws))
    on_one_device = any(table.features[case].kind == ONE_DEVICE_KIND for case in group.witnesses)
    if not feature_sets:
        return what, f"In ordinary training {'on one device' if on_one_device else 'on several replicas'}, {what}"
    name = subject = trigger_name(feature_sets)
    is_own = all(table.features[case].own and table.features[case].declared for case in group.witnesses)
    if is_own and not group.causes[0].parts:
        # A user's model differs from ordinary training in more than its declared features, so they are not blamed.
        name = trigger_name(sorted({(split_case(case)[0],) for case in group.witnesses}))
        subject = f"{name} (which tests {subject})"
    return name, f"With {subject}, {what}{', even on one device' if on_one_device else ''}"


def _affected(history: History, group: Group, last: Span, own: list[Sighting]) -> AffectedCase:
    """Describes one case's sightings by the worst and newest, preferring those of the main track."""
    on_track = [each for each in own if track_of(each.outcome.stack) == history.track]
    worst = max(on_track or own, key=lambda each: (each.finding.verdict.severity, order(each.outcome.stack)))
    case, stack = worst.outcome.case, worst.outcome.stack
    cause = "; ".join(each.finding.cause for each in own if each.outcome is worst.outcome)
    fixed_in = last.fixed_in
    if on_track and case in group.witnesses:
        fixed_in = first_clear(history, group, case, max((each.outcome.stack for each in on_track), key=order))
    return AffectedCase(case, worst.finding.verdict, stack, cause, fixed_in)
