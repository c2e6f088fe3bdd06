"""Finds each change on one device in the stored results, and consults the witnesses that those results hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distbench.core.laws import Law
from distbench.core.stack_names import backend_name, order, track_of
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge import sides
from distbench.judge.backends import BACKEND_TITLES, keras_stack, keras_track
from distbench.judge.faults.matching import release_of
from distbench.judge.faults.model import Fault
from distbench.judge.history import Cell, History
from distbench.judge.outcome import Outcome
from distbench.judge.sides import Dispute, Ruling, Side, Testimony
from distbench.judge.table import VerdictTable


@dataclass(frozen=True)
class StoredChange:
    """One case's change since the stack before. In a workload with parts, each part has its own."""

    cell: Cell
    text: str
    dispute: Dispute


def stored_changes(history: History) -> Iterator[StoredChange]:
    for row in history.cases.values():
        for cell in (each for each in row.values() if each.changed and each.changed_since):
            before = row[cell.changed_since or ""]
            pairs = ((before.on(machine), cell.on(machine)) for machine in cell.changed_on)
            old, new = next(((a, b) for a, b in pairs if a and b and a.fingerprint), (before.outcome, cell.outcome))
            for part, text in history.differences[new.workload].by_part(old.fingerprint, new.fingerprint).items():
                yield StoredChange(cell, text, Dispute(old, new, part))


def rule_on(dispute: Dispute, table: VerdictTable, faults: Sequence[Fault]) -> Ruling:
    """`faults` are those that findings show."""
    features = table.features[dispute.new.case]
    releases = {side: _release(table, dispute.on(side).stack) for side in Side}
    testimonies = [
        *sides.by_pairs(dispute),
        *_by_laws(dispute, table, loads_model=Law.RELOAD.feature in features.names),
        *sides.by_listed_faults(faults, releases, [dispute.part] if dispute.part else features.of_workload),
        *([why] if (why := sides.obstacle(dispute)) else _by_other_stacks(dispute, table, releases)),
        *sides.by_quality(dispute),
    ]
    return Ruling(dispute, tuple(testimonies))


def _release(table: VerdictTable, stack: str) -> str:
    info = table.installs.get(stack)
    return release_of(info) if info and not info.keras_commit else stack


def _outcome(table: VerdictTable, like: Outcome, strategy: str, stack: str) -> Outcome | None:
    """The stored outcome of the same workload's code, under this strategy and on this stack."""
    rows = (
        each.cases.get(f"{like.workload}/{strategy}", {}) for each in table.histories if each.track == track_of(stack)
    )
    cell = next(rows, {}).get(stack)
    is_same_code = cell and table.common_version(cell.outcome.version) == table.common_version(like.version)
    return cell.outcome if cell and is_same_code else None


def _by_laws(dispute: Dispute, table: VerdictTable, *, loads_model: bool) -> Iterator[Testimony]:
    for law in Law if parse_strategy(dispute.new.strategy).reference == SINGLE else ():
        old, new = (_outcome(table, each, f"{SINGLE}+{law}", each.stack) for each in (dispute.old, dispute.new))
        if old and new:
            yield from sides.by_law(dispute, law, {Side.OLD: old, Side.NEW: new}, loads_model=loads_model)


def _by_other_stacks(dispute: Dispute, table: VerdictTable, releases: dict[Side, str]) -> Iterator[Testimony]:
    backend, is_one_keras = backend_name(dispute.new.stack), releases[Side.OLD] == releases[Side.NEW]
    for other in (each for each in BACKEND_TITLES if each != backend):
        found = [
            (outcome, None if is_one_keras else side)
            for side in ([Side.NEW] if is_one_keras else Side)
            if (outcome := _with_the_keras_of(side, dispute, table, releases[side], other))
        ]
        if found:
            yield from sides.by_other_stacks(dispute, found)
        else:
            yield Testimony(f"{BACKEND_TITLES[other]} has no results with these releases")
    if not is_one_keras and track_of(sides.KERAS_2) not in map(track_of, releases.values()):
        if outcome := _outcome(table, dispute.new, dispute.new.strategy, sides.KERAS_2):
            yield from sides.by_other_stacks(dispute, [(outcome, None)])
        else:
            yield Testimony("Keras 2 has no results")


def _with_the_keras_of(side: Side, dispute: Dispute, table: VerdictTable, release: str, backend: str) -> Outcome | None:
    """The case on another backend, with that side's release, or else the nearest beyond it that trains as it does."""
    own, like = table.releases.get(keras_track(backend_name(release)), ()), dispute.new
    if release not in own:
        return None
    beyond = (each for each in own if (order(each) > order(release)) == (side is Side.NEW) and each != release)
    for name in [release, *sorted(beyond, key=order, reverse=side is Side.OLD)]:
        there = _outcome(table, like, like.strategy, keras_stack(name.partition("-")[2].partition(",")[0], backend))
        here = _outcome(table, like, like.strategy, name)
        if there and (name == release or (here and dispute.side_of(here) is side)):
            return there
    return None
