"""Lays stored records out by case and stack."""

from collections.abc import Iterable
from dataclasses import dataclass

from distbench.judge.findings import Judgement
from distbench.judge.references import reference_change
from distbench.judge.verdict import judge
from distbench.records.schema import Record
from distbench.stacks.names import order, parse_pins


@dataclass(frozen=True)
class Cell:
    record: Record
    judgement: Judgement
    outdated: bool
    """Measured with another version of the workload or the method than the workload's latest record."""
    changed: str | None
    """What moved on one device since the track's previous measured stack."""


@dataclass(frozen=True)
class History:
    """One track's cells, by case and then by stack, oldest first."""

    track: str
    stacks: list[str]
    cases: dict[str, dict[str, Cell]]


def histories(records: Iterable[Record]) -> list[History]:
    by_time = sorted(records, key=lambda record: record.measured_at)
    current = {record.workload: record.version for record in by_time}
    by_time.sort(key=lambda record: record.version == current[record.workload])
    tracks: dict[str, dict[tuple[str, str], Record]] = {}
    for record in by_time:
        track = " and ".join(parse_pins(record.stack.name))
        tracks.setdefault(track, {})[record.case, record.stack.name] = record
    return [_history(track, list(tracks[track].values()), current) for track in sorted(tracks)]


def _history(track: str, records: list[Record], current: dict[str, str]) -> History:
    records.sort(key=lambda each: (each.workload, len(each.strategy), each.strategy, order(each.stack.name)))
    cases: dict[str, dict[str, Cell]] = {}
    previous: dict[tuple[str, str], Record] = {}
    for record in records:
        before = previous.get((record.case, record.version))
        changed = reference_change(before, record) if before else None
        cell = Cell(record, judge(record), record.version != current[record.workload], changed)
        cases.setdefault(record.case, {})[record.stack.name] = cell
        if record.exact:
            previous[record.case, record.version] = record
    return History(track, sorted({record.stack.name for record in records}, key=order), cases)
