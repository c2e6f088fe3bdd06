"""Lists the changes in the results on one device. They are listed beside the faults, since one side may be wrong."""

from collections.abc import Iterator

from distbench.core.findings import Difference
from distbench.core.stack_names import backend_name, order, track_of
from distbench.judge.backends import DEFAULT_BACKEND, backend_parts
from distbench.judge.faults.model import AffectedCase, Fault, Span, Status
from distbench.judge.faults.titles import naming_backend, trigger_name
from distbench.judge.features import fewest_features
from distbench.judge.history import Cell, track_order
from distbench.judge.table import VerdictTable
from distbench.system.digests import names_digest


def one_device_changes(table: VerdictTable) -> Iterator[Fault]:
    """Yields an entry for each feature whose results change, and for each stack that changes ordinary training."""
    for backend in table.main_tracks:
        yield from _changes_on(backend, table)


def _changes_on(backend: str, table: VerdictTable) -> Iterator[Fault]:
    cells = [
        cell
        for history in table.histories
        if history.backend == backend
        for row in history.cases.values()
        for cell in row.values()
        if cell.changed_on
    ]
    changed = [cell for cell in cells if cell.changed]
    general = {each.outcome.stack for each in changed if not table.features[each.outcome.case].of_workload}
    by_key: dict[tuple[str, ...], list[Cell]] = {}
    for cell in changed:
        stack = cell.outcome.stack
        key = ("", stack) if stack in general else table.features[cell.outcome.case].of_workload[:1]
        by_key.setdefault(key, []).append(cell)
    # The first release had one entry for each stack and machine.
    earlier_ids = {
        names_digest(cell.outcome.stack, Difference.CHANGED, machine): cell.outcome
        for cell in reversed(cells if backend == DEFAULT_BACKEND else [])
        for machine in cell.changed_on
    }
    for key, own in by_key.items():
        places = {(each.outcome.case, each.outcome.stack) for each in own}
        aliases = [
            name
            for name, seen in earlier_ids.items()
            if (seen.case, _placed_at(seen.case, seen.stack, changed)) in places
        ]
        yield _entry(table, key, own, tuple(sorted(aliases)))


def _placed_at(case: str, stack: str, changed: list[Cell]) -> str | None:
    """The stack at which the table has the change that some machine first saw on `stack`."""
    stacks = [each.outcome.stack for each in changed if each.outcome.case == case]
    return max(
        (each for each in stacks if track_of(each) == track_of(stack) and order(each) <= order(stack)),
        key=order,
        default=None,
    )


def _entry(table: VerdictTable, key: tuple[str, ...], cells: list[Cell], aliases: tuple[str, ...]) -> Fault:
    stacks = sorted({each.outcome.stack for each in cells}, key=lambda each: (track_order(track_of(each)), order(each)))
    spans = [_span(table, [each for each in cells if each.outcome.stack == stack]) for stack in stacks]
    main = [each for each in cells if track_of(each.outcome.stack) == spans[0].track]
    affected = {
        cell.outcome.case: AffectedCase(cell.outcome.case, Difference.CHANGED, cell.outcome.stack, cell.changed or "")
        for cell in [*cells, *main]
    }
    feature_sets = fewest_features(table.features[case].of_workload for case in affected) if key[0] else []
    name = trigger_name(feature_sets) if feature_sets else "ordinary training"
    subjects = sorted({each.outcome.workload for each in cells}) if key[0] else [key[1]]
    backend = backend_name(stacks[0])
    ids = [names_digest(Difference.CHANGED, each, *backend_parts(backend)) for each in subjects]
    return Fault(
        id=ids[0],
        also_known_as=(*ids[1:], *aliases),
        title=naming_backend(f"With {name}, results change on one device", backend),
        name=name,
        triggers=tuple(dict.fromkeys(feature for each in feature_sets for feature in each)),
        verdict=Difference.CHANGED,
        status=Status.UNKNOWN,
        is_open=False,
        machines=tuple(sorted({machine for each in cells for machine in each.changed_on})),
        spans=tuple(spans),
        affected=tuple(affected.values()),
        example=affected[max(main, key=lambda each: order(each.outcome.stack)).outcome.case],
        updated=max(each.outcome.measured_at for each in cells),
    )


def _span(table: VerdictTable, cells: list[Cell]) -> Span:
    stack, since = cells[0].outcome.stack, max((each.changed_since or "" for each in cells), key=order)
    commit = table.culprit(since, stack, [(each.outcome.case, Difference.CHANGED) for each in cells], "introduced")
    exactly = table.follows(since, stack)
    return Span(track_of(stack), since, stack, stack, None, exactly, fixed_exactly=False, introduced_by=commit)
