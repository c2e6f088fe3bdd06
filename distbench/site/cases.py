"""Writes a page and a data file for each case. static/case.js draws the page from the case's rows of each board."""

from collections.abc import Sequence

from msgspec import Raw

from distbench.judge.history import case_order
from distbench.site.addresses import case_page, stack_details
from distbench.site.boards import Board
from distbench.site.pages import Pages
from distbench.site.scripts import write_data

_UNUSED_COLUMNS = ["case", "changed", "against", "gain", "accuracy_change", "timed"]


def write_cases(pages: Pages, boards: Sequence[Board]) -> None:
    views: dict[str, list[object]] = {}
    for board in boards:
        details = [stack_details(board.machine, stack) for stack in board.history.stacks]
        for case, rows in board.table.groupby("case", sort=False):
            table = rows.drop(columns=_UNUSED_COLUMNS).assign(details=details)
            values = Raw(table.to_json(orient="values", double_precision=8))
            view = {"machine": board.machine, "track": board.track, "columns": list(table), "rows": values}
            views.setdefault(str(case), []).append(view)
    cases = [[case, case_page(case)] for case in sorted(views, key=case_order)]
    write_data(pages.site, "data/cases.js", cases)
    for case, page in cases:
        data = page.removesuffix(".html") + ".js"
        write_data(pages.site, data, views[case])
        pages.write(page, "case.html", case=case, data=data)
