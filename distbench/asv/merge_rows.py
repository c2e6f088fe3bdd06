"""Joins two of asv's result files for one commit and environment."""

import math
from typing import Any

from distbench.asv.files import Json

_Row = dict[str, Any]


def joined(ours: Json, theirs: Json) -> tuple[Json, bool]:
    """Also says whether a value of either was left out, because both had one."""
    rows, clash = rows_of(ours), False
    for name, row in rows_of(theirs).items():
        rows[name], lost = _joined_row(rows[name], row) if name in rows else (row, False)
        clash |= lost
    columns = list(dict.fromkeys([*ours["result_columns"], *theirs["result_columns"]]))
    results = {name: [row.get(column) for column in columns] for name, row in rows.items()}
    for values in results.values():  # as asv writes them
        while values and values[-1] is None:
            values.pop()
    durations = theirs.get("durations", {}) | ours.get("durations", {})
    return ours | {"result_columns": columns, "results": results, "durations": durations}, clash


def rows_of(file: Json) -> dict[str, _Row]:
    return {name: dict(zip(file["result_columns"], row, strict=False)) for name, row in file["results"].items()}


def started(row: _Row) -> float:
    time = row.get("started_at")
    return time if isinstance(time, int | float) else 0


def _joined_row(ours: _Row, theirs: _Row) -> tuple[_Row, bool]:
    """The later one, with the other's values for the parameters that it skipped."""
    later, other = sorted([ours, theirs], key=started, reverse=True)
    alike = all(later.get(key) == other.get(key) for key in ("params", "version"))
    values = later.get("result"), other.get("result")
    if not (
        alike and all(isinstance(each, list) for each in values) and len({len(each or ()) for each in values}) == 1
    ):
        return later, repr(ours) != repr(theirs)
    skipped = [_is_skipped(value) for value in later["result"]]
    row = dict(later)
    for column in (later.keys() | other.keys()) - {"params"}:
        sides = [side.get(column) for side in (later, other)]
        if any(isinstance(each, list) for each in sides):
            both = zip(skipped, *(each or [None] * len(skipped) for each in sides), strict=False)
            row[column] = [old if gap else new for gap, new, old in both]
    return row, any(
        not _is_skipped(old) and old != new for new, old in zip(row["result"], other["result"], strict=True)
    )


def _is_skipped(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
