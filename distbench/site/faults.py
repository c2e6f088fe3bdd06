"""The faults list: a page, an Atom feed, and CSV and JSON downloads."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from distbench.site.boards import Board
from distbench.site.entries import FaultEntry
from distbench.site.pages import Pages, filters

FORMAT = 1

_FIELDS = ("title", "verdict", "status", "last_good", "introduced_in", "last_bad", "fixed_in")
_COLUMNS = ["id", "machine", "track", *_FIELDS, "cases", "cause", "introduced_by", "fixed_by"]


def write_faults(pages: Pages, boards: Sequence[Board], entries: Sequence[FaultEntry]) -> None:
    pages.write("faults.html", "faults.html", entries=entries, boards=boards, filters=filters(boards))
    by_date = sorted(entries, key=lambda each: each.updated, reverse=True)
    pages.write("faults.xml", "feed.xml", feed_id=_urn("faults"), entries=[(_urn(each.id), each) for each in by_date])
    rows = [_row(entry) for entry in entries]
    (pages.site / "faults.json").write_text(json.dumps({"format": FORMAT, "faults": rows}, indent=1) + "\n")

    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
    table["cases"] = [" ".join(entry.cases) for entry in entries]
    # With a byte order mark, Excel reads it as UTF-8.
    table.map(_escape_formula, na_action="ignore").to_csv(pages.site / "faults.csv", index=False, encoding="utf-8-sig")


def _urn(name: str) -> str:
    """A feed id that is the same in every publish, so that a feed reader shows each fault once."""
    return uuid.uuid5(uuid.NAMESPACE_URL, f"distbench:{name}").urn


def _row(entry: FaultEntry) -> dict[str, object]:
    return {
        "id": entry.id,
        "machine": entry.board.machine,
        "track": entry.board.track,
        **{name: getattr(entry, name) for name in _FIELDS},
        "cases": [asdict(each) for each in entry.affected],
        "cause": entry.affected[0].cause,
        "introduced_by": entry.introduced_by and entry.introduced_by.hash,
        "fixed_by": entry.fixed_by and entry.fixed_by.hash,
    }


def _escape_formula(text: str) -> str:
    """Puts an apostrophe before a CSV cell that starts like a formula, which a spreadsheet would otherwise run."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
