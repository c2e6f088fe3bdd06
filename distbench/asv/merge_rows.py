"""Joins two of asv's result files for one commit and environment."""

import math
from typing import Any

from distbench.asv.files import Json

_Row = dict[str, Any]


def joined(ours: Json, theirs: Json) -> tuple[Json, bool]:
    """Returns the merged file, and whether any value was dropped because the two files disagreed on it."""
    rows, has_conflict = rows_of(ours), False
    for name, row in rows_of(theirs).items():
        rows[name], lost = _joined_row(rows[name], row) if name in rows else (row, False)
        has_conflict |= lost
    columns = list(dict.fromkeys([*ours["result_columns"], *theirs["result_columns"]]))
    results = {name: [row.get(column) for column in columns] for name, row in rows.items()}
    for values in results.values():  # asv leaves out trailing nulls too
        while values and values[-1] is None:
            values.pop()
    durations = theirs.get("durations", {}) | ours.get("durations", {})
    return ours | {"result_columns": columns, "results": results, "durations": durations}, has_conflict


def rows_of(file: Json) -> dict[str, _Row]:
    """For each benchmark in a result file, its values by column name."""
    return {name: dict(zip(file["result_columns"], row, strict=False)) for name, row in file["results"].items()}


def started_at(row: _Row) -> float:
    """When a benchmark's run started, or 0 if the row does not say."""
    time = row.get("started_at")
    return time if isinstance(time, int | float) else 0


def _joined_row(ours: _Row, theirs: _Row) -> tuple[_Row, bool]:
    """Returns the later row, with its skipped parameters filled in from the other, and whether any value was lost.

    Rows that differ in their parameters or version cannot be combined, so the later one is returned as it is.
    """
    later, earlier = sorted([ours, theirs], key=started_at, reverse=True)
    compatible = all(later.get(key) == earlier.get(key) for key in ("params", "version"))
    values = later.get("result"), earlier.get("result")
    if not (
        compatible and all(isinstance(each, list) for each in values) and len({len(each or ()) for each in values}) == 1
    ):
        return later, repr(ours) != repr(theirs)
    skipped = [_is_skipped(value) for value in later["result"]]
    row = dict(later)
    for column in (later.keys() | earlier.keys()) - {"params"}:
        sides = [side.get(column) for side in (later, earlier)]
        if any(isinstance(each, list) for each in sides):
            by_parameter = zip(skipped, *(each or [None] * len(skipped) for each in sides), strict=False)
            row[column] = [old if is_skipped else new for is_skipped, new, old in by_parameter]
    return row, any(
        not _is_skipped(old) and old != new for new, old in zip(row["result"], earlier["result"], strict=True)
    )


def _is_skipped(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
