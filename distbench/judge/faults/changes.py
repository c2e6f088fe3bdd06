"""Lists the changes in the results on one device.

One whose right side is known is a fault: either one that is listed already, or a new one with the range of stacks that
train as the wrong side does. The others are listed as changes.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from distbench.core.bisections import Traceable
from distbench.core.findings import Difference, Finding, Verdict
from distbench.core.stack_names import backend_name, order, track_of
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge.backends import DEFAULT_BACKEND, backend_parts
from distbench.judge.faults.model import AffectedCase, Fault, Span, Status
from distbench.judge.faults.rulings import StoredChange, rule_on, stored_changes
from distbench.judge.faults.titles import naming_backend, trigger_name
from distbench.judge.features import fewest_features
from distbench.judge.history import Cell, History, case_order, split_case, track_order
from distbench.judge.narrowing import separately
from distbench.judge.outcome import Outcome
from distbench.judge.sides import Dispute, Ruling
from distbench.judge.table import VerdictTable
from distbench.system.digests import names_digest


@dataclass
class Changes:
    entries: list[Fault] = field(default_factory=list)
    explained: dict[str, list[str]] = field(default_factory=dict)
    """For each listed fault that explains a change, the ids that the change would have had."""
    wrong: list[tuple[Outcome, str]] = field(default_factory=list)
    """The outcomes that train as a wrong side does, each with the id of its new fault."""


def one_device_changes(
    table: VerdictTable, faults: Sequence[Fault], id_of: Callable[[Outcome, Finding], str]
) -> Changes:
    """Makes an entry for each feature or part whose results change, and for each stack that changes ordinary training.

    `faults` are those that findings show, and `id_of` tells to which of them a finding belongs.
    """
    found = Changes()
    for backend in table.main_tracks:
        histories = [each for each in table.histories if each.backend == backend]
        changes = [change for history in histories for change in stored_changes(history)]
        aliases = _earlier_ids(histories, changes) if backend == DEFAULT_BACKEND else {}
        for key, own in _by_feature(table, changes).items():
            entry = _change_entry(table, key, own, aliases)
            rulings = [rule_on(each.dispute, table, faults) for each in _plainest(own)]
            _add(found, table, entry, key, own, rulings, id_of)
    return found


def _add(
    found: Changes,
    table: VerdictTable,
    entry: Fault,
    key: tuple[str, ...],
    changes: list[StoredChange],
    rulings: list[Ruling],
    id_of: Callable[[Outcome, Finding], str],
) -> None:
    """Adds one feature's changes. Their ids go to the fault behind them, if witnesses have shown one."""
    decided = [each for each in rulings if each.right]
    explaining = [next(_explaining_faults(each, id_of), None) for each in decided]
    if unexplained := [each for each, name in zip(decided, explaining, strict=True) if not name]:
        fault, wrong = _fault_entry(table, entry, unexplained)
        found.entries.append(fault)
        found.wrong += [(each, fault.id) for each in wrong]
    elif name := next(filter(None, explaining), None):
        found.explained.setdefault(name, []).extend([entry.id, *entry.also_known_as])
    if rest := [each for each in changes if not any(_settles(ruling, each) for ruling in decided)]:
        if decided:
            entry = _change_entry(table, key, rest, {})
            entry = replace(entry, id=names_digest(entry.id, "undecided"), also_known_as=())
        undecided = [each for each in rulings if not each.right]
        newest = max(undecided, key=lambda each: order(each.dispute.new.stack), default=None)
        found.entries.append(replace(entry, evidence=newest.evidence if newest else ""))


def _explaining_faults(ruling: Ruling, id_of: Callable[[Outcome, Finding], str]) -> Iterator[str]:
    """A law that only the wrong side breaks names the fault too, although another witness had to decide."""
    assert ruling.right
    wrong = ruling.dispute.on(ruling.right.other).stack
    for testimony in sorted(ruling.testimonies, key=lambda each: not each.side):
        yield from (id_of(outcome, finding) for outcome, finding in testimony.findings if outcome.stack == wrong)
        yield from filter(None, [testimony.fault])


def _settles(ruling: Ruling, change: StoredChange) -> bool:
    """Whether a change is the one that was ruled on, in another case or between other stacks."""
    one, other = ruling.dispute, change.dispute
    if (one.new.workload, one.part) != (other.new.workload, other.part):
        return False
    is_same_move = (one.old.stack, one.new.stack) == (other.old.stack, other.new.stack)
    taken = {one.side_of(other.old), one.side_of(other.new)}
    return is_same_move or (len(taken) == 2 and None not in taken)


def _by_feature(table: VerdictTable, changes: list[StoredChange]) -> dict[tuple[str, ...], list[StoredChange]]:
    general = {each.cell.outcome.stack for each in changes if not _features(table, each)}
    found: dict[tuple[str, ...], list[StoredChange]] = {}
    for each in changes:
        stack = each.cell.outcome.stack
        key = ("", stack) if stack in general else _features(table, each)[:1]
        found.setdefault((*key, "part") if key[0] and each.dispute.part else key, []).append(each)
    return found


def _features(table: VerdictTable, change: StoredChange) -> tuple[str, ...]:
    return (change.dispute.part,) if change.dispute.part else table.features[change.cell.outcome.case].of_workload


def _plainest(changes: list[StoredChange]) -> list[StoredChange]:
    """For each workload and stack of the first track that has any of these changes, that of the plainest case."""
    track = min((track_of(each.cell.outcome.stack) for each in changes), key=track_order)
    found: dict[tuple[str, str | None, str], StoredChange] = {}
    for each in sorted(changes, key=lambda each: case_order(each.cell.outcome.case)):
        outcome = each.cell.outcome
        if track_of(outcome.stack) == track:
            found.setdefault((outcome.workload, each.dispute.part, outcome.stack), each)
    return list(found.values())


def _earlier_ids(histories: list[History], changes: list[StoredChange]) -> dict[str, tuple[str, str | None]]:
    """The first release had an entry for each stack and machine. Each of their ids now goes to a case and a stack."""
    cells = [cell for history in histories for row in history.cases.values() for cell in row.values()]
    seen = {
        names_digest(cell.outcome.stack, Difference.CHANGED, machine): cell.outcome
        for cell in reversed(cells)
        if not cell.judgement.parts
        for machine in cell.changed_on
    }
    changed = [each.cell for each in changes]
    return {name: (each.case, _placed_at(each.case, each.stack, changed)) for name, each in seen.items()}


def _placed_at(case: str, stack: str, changed: list[Cell]) -> str | None:
    """The stack at which the table has the change that some machine first saw on `stack`."""
    stacks = [each.outcome.stack for each in changed if each.outcome.case == case]
    return max(
        (each for each in stacks if track_of(each) == track_of(stack) and order(each) <= order(stack)),
        key=order,
        default=None,
    )


def _change_entry(
    table: VerdictTable, key: tuple[str, ...], changes: list[StoredChange], earlier: dict[str, tuple[str, str | None]]
) -> Fault:
    cells = [each.cell for each in changes]
    stacks = sorted({each.outcome.stack for each in cells}, key=lambda each: (track_order(track_of(each)), order(each)))
    spans = [_span(table, [each for each in changes if each.cell.outcome.stack == stack]) for stack in stacks]
    main = [each for each in changes if track_of(each.cell.outcome.stack) == spans[0].track]
    affected = {
        each.cell.outcome.case: AffectedCase(
            each.cell.outcome.case, Difference.CHANGED, each.cell.outcome.stack, each.text
        )
        for each in [*changes, *main]
    }
    feature_sets = fewest_features(_features(table, each) for each in changes) if key[0] else []
    name = trigger_name(feature_sets) if feature_sets else "ordinary training"
    parts = key[:1] if key[0] and changes[0].dispute.part else ()
    subjects = sorted({each.outcome.workload for each in cells}) if key[0] and not parts else [" ".join(key).strip()]
    backend = backend_name(stacks[0])
    ids = [names_digest(Difference.CHANGED, each, *backend_parts(backend)) for each in subjects]
    places = {(each.outcome.case, each.outcome.stack) for each in cells}
    return Fault(
        id=ids[0],
        also_known_as=(*ids[1:], *sorted(alias for alias, place in earlier.items() if place in places)),
        title=naming_backend(f"With {name}, results change on one device", backend),
        name=name,
        triggers=tuple(dict.fromkeys(feature for each in feature_sets for feature in each)),
        verdict=Difference.CHANGED,
        status=Status.UNKNOWN,
        is_open=False,
        machines=tuple(sorted({machine for each in cells for machine in each.changed_on})),
        spans=tuple(spans),
        affected=tuple(affected.values()),
        example=affected[max(main, key=lambda each: order(each.cell.outcome.stack)).cell.outcome.case],
        updated=max(each.outcome.measured_at for each in cells),
        parts=separately(parts),
    )


def _traceable(dispute: Dispute) -> Traceable:
    return Traceable(dispute.new.case, Difference.CHANGED, dispute.part or "")


def _span(table: VerdictTable, changes: list[StoredChange]) -> Span:
    cells = [each.cell for each in changes]
    stack, since = cells[0].outcome.stack, max((each.changed_since or "" for each in cells), key=order)
    commit = table.culprit(since, stack, [_traceable(each.dispute) for each in changes], "introduced")
    exactly = table.follows(since, stack)
    return Span(track_of(stack), since, stack, stack, None, exactly, fixed_exactly=False, introduced_by=commit)


def _fault_entry(table: VerdictTable, change: Fault, rulings: list[Ruling]) -> tuple[Fault, list[Outcome]]:
    """Turns a change's entry into a fault's. Also returns the outcomes that train as a wrong side does."""
    histories = [each for each in table.histories if each.backend == change.backend]
    wrong, clear = _wrong_and_clear(histories, rulings)
    shown, cases = {each.stack for each in wrong}, {each.dispute.new.case for each in rulings}
    findings = {_traceable(each.dispute) for each in rulings}
    spans = [span for history in histories for span in _ranges(table, history, findings, shown, clear - shown)]
    last = [each for each in spans if each.track == spans[0].track][-1]
    history = next(each for each in histories if each.track == last.track)
    verdict = Verdict.DRIFTED if any(each.dispute.is_in_training for each in rulings) else Verdict.MISREPORTED
    what = "the trained weights are wrong" if verdict is Verdict.DRIFTED else "the reported results are wrong"
    affected = {each.dispute.new.case: _affected(history, each, verdict, last) for each in rulings}
    newest = max(rulings, key=lambda each: (each.dispute.new.strategy == SINGLE, order(each.dispute.new.stack)))
    measured = [stack for case in cases for stack in history.cases.get(case, {})]
    absent = (max(own, key=order) for each in histories if (own := clear.intersection(each.stacks)))
    status = (
        Status.FIXED if last.fixed_in else Status.PRESENT if last.last_bad == history.stacks[-1] else Status.UNKNOWN
    )
    fault = replace(
        change,
        title=naming_backend(f"With {change.name}, {what}, even on one device", change.backend),
        verdict=verdict,
        status=status,
        is_open=last.last_bad == max(measured, key=order),
        machines=tuple(sorted({each.machine for each in wrong})),
        spans=tuple(spans),
        affected=tuple(affected.values()),
        example=affected[newest.dispute.new.case],
        absent_from=tuple(each for each in absent if all(span.track != track_of(each) for span in spans)),
        evidence=newest.evidence,
    )
    return fault, wrong


def _wrong_and_clear(histories: list[History], rulings: Iterable[Ruling]) -> tuple[list[Outcome], set[str]]:
    """The outcomes of the workloads that train as a wrong side does, and the stacks that train as a right side does."""
    wrong: list[Outcome] = []
    clear: set[str] = set()
    for ruling, history in itertools.product(rulings, histories):
        assert ruling.right
        dispute = ruling.dispute
        # The workload's strategies match its reference, so they are as wrong as that is.
        rows = (row for case, row in history.cases.items() if _shares_reference(case, dispute.new))
        for stack, cell in (each for row in rows for each in row.items() if each[1].outcome.fingerprint):
            ends = {dispute.on(side).stack: side for side in (ruling.right, ruling.right.other)}
            side = cell.outcome.version == dispute.new.version and (ends.get(stack) or dispute.side_of(cell.outcome))
            if side is ruling.right:
                clear.add(stack)
            elif side:
                wrong += cell.outcomes
    return wrong, clear


def _shares_reference(case: str, outcome: Outcome) -> bool:
    workload, strategy = split_case(case)
    return (
        workload == outcome.workload
        and parse_strategy(strategy).reference == parse_strategy(outcome.strategy).reference
    )


def _ranges(
    table: VerdictTable, history: History, findings: set[Traceable], shown: set[str], clear: set[str]
) -> Iterator[Span]:
    runs = [(is_clear, list(stacks)) for is_clear, stacks in itertools.groupby(history.stacks, clear.__contains__)]
    for index, (_, stacks) in enumerate(runs):
        if bad := [each for each in stacks if each in shown]:
            last_good = runs[index - 1][1][-1] if index else None
            fixed_in = runs[index + 1][1][0] if index + 1 < len(runs) else None
            yield Span(
                history.track,
                last_good,
                bad[0],
                bad[-1],
                fixed_in,
                introduced_exactly=bool(last_good and table.follows(last_good, bad[0])),
                fixed_exactly=bool(fixed_in and table.follows(bad[-1], fixed_in)),
                introduced_by=table.culprit(last_good, bad[0], findings) if last_good else None,
                fixed_by=table.culprit(bad[-1], fixed_in, findings) if fixed_in else None,
            )


def _affected(history: History, ruling: Ruling, verdict: Verdict, last: Span) -> AffectedCase:
    assert ruling.right
    old, new, part = ruling.dispute.old, ruling.dispute.new, ruling.dispute.part
    text = history.differences[new.workload].by_part(old.fingerprint, new.fingerprint)[part]
    cause = f"from {old.stack} to {new.stack}, {text}"
    return AffectedCase(new.case, verdict, ruling.dispute.on(ruling.right.other).stack, cause, last.fixed_in)
