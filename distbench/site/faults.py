"""The list of faults, a page for each fault, an Atom feed, and CSV and JSON downloads."""

import csv
import glob
import json
import shlex
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from distbench.core.stack_names import label, track_of
from distbench.judge.backends import keras_stack
from distbench.judge.faults.model import Fault
from distbench.judge.outcome import Outcome
from distbench.judge.table import VerdictTable
from distbench.report.faults import fault_json
from distbench.site.addresses import fault_page, upstream_repository
from distbench.site.pages import Pages
from distbench.site.redirects import write_redirect

FORMAT = 1

_CSV_COLUMNS = [
    *("id", "machine", "track", "title", "verdict", "status", "last_good", "introduced_in", "last_bad", "fixed_in"),
    *("cases", "cause", "introduced_by", "fixed_by", "triggers", "machines", "also_known_as", "workaround", "upstream"),
    *("backend", "evidence"),
]


def write_faults(pages: Pages, table: VerdictTable, entries: Sequence[Fault]) -> None:
    pages.write("faults.html", "faults.html", entries=entries, main_tracks=list(table.main_tracks.values()))
    for fault in entries:
        command, elsewhere = _failing_command(table, fault), list(_on_other_backends(table, fault))
        pages.write(fault_page(fault.id), "fault.html", fault=fault, command=command, elsewhere=elsewhere)
        for earlier in fault.also_known_as:
            write_redirect(pages.site, fault_page(earlier), fault_page(fault.id))
    by_date = sorted(entries, key=lambda each: each.updated, reverse=True)
    pages.write("faults.xml", "feed.xml", feed_id=_urn("faults"), entries=[(_urn(each.id), each) for each in by_date])
    rows = [fault_json(each) for each in entries]
    (pages.site / "faults.json").write_text(json.dumps({"format": FORMAT, "faults": rows}, indent=1) + "\n")
    # With a byte order mark, Excel reads it as UTF-8.
    with (pages.site / "faults.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([_CSV_COLUMNS, *map(_csv_row, rows)])


def _on_other_backends(table: VerdictTable, fault: Fault) -> Iterator[Outcome]:
    """The fault's plainest case on each other backend that runs it: with the same Keras, or else with the newest."""
    case, release = fault.example.case, label(fault.example.stack, fault.track)
    for history in table.histories:
        is_other = history.backend != fault.backend and history.track == table.main_tracks[history.backend]
        if is_other and case not in table.lacking[history.backend] and (cells := history.cases.get(case)):
            yield cells.get(keras_stack(release, history.backend), next(reversed(cells.values()))).outcome


def _failing_command(table: VerdictTable, fault: Fault) -> str:
    """A command that exits with status 1 because of this fault."""
    case, stack = fault.example.case, fault.example.stack
    history = next(each for each in table.histories if each.track == track_of(stack))
    cell = history.cases[case][stack]
    words = ["verify", stack]
    if fault.is_change:
        words = ["check", cell.changed_since or "", stack]
    elif fault.is_from_change:
        span = next(each for each in fault.spans if each.holds(stack))
        words = ["check", stack, span.fixed_in] if span.fixed_in else ["check", span.last_good or "", stack]
    if repository := upstream_repository(stack):
        words.append(f"--repo={repository}")
    if own_file := cell.outcome.own_file:
        words.append(f"--workload={own_file}")
    return shlex.join(["distbench", *words, "--case", glob.escape(case)])


def _urn(name: str) -> str:
    """A feed id that is the same in every publish, so that a feed reader shows each fault once."""
    return uuid.uuid5(uuid.NAMESPACE_URL, f"distbench:{name}").urn


def _csv_row(row: dict[str, Any]) -> list[str]:
    lists = {name: "; ".join(row[name]) for name in ("triggers", "machines", "also_known_as")}
    cells = row | lists | {"cases": " ".join(each["case"] for each in row["cases"])}
    return [_escape_formula(cells[name] or "") for name in _CSV_COLUMNS]


def _escape_formula(text: str) -> str:
    """Puts an apostrophe before a CSV cell that starts like a formula, which a spreadsheet would otherwise run."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
