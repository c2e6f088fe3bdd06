"""Writes every page from the table of verdicts."""

from pathlib import Path

from distbench.judge.faults.listing import list_faults
from distbench.judge.summary import summarise
from distbench.judge.table import StackResults, VerdictTable
from distbench.site import cases, commits, faults, overview, stacks
from distbench.site.pages import Pages
from distbench.site.processes import meanwhile
from distbench.site.side_by_side import side_by_side
from distbench.site.summary import write_summary
from distbench.store.store import Store


def write_pages(
    table: VerdictTable,
    measured: list[StackResults],
    stores: list[Store],
    results: Path,
    site: Path,
    *,
    with_asv: bool,
    unreadable: int,
) -> int:
    """Writes all pages into `site`, and returns the number of faults."""
    fault_list = list_faults(table)
    pages = Pages(site, table, with_asv=with_asv, unreadable=unreadable)
    compared = side_by_side(table)
    pages.write("static/verdicts.css", "verdicts.css")

    def write_stacks_and_summary() -> None:
        stacks.write_stacks(pages, table, fault_list, measured, results, compared)
        write_summary(site, summarise(table, fault_list))

    with meanwhile(write_stacks_and_summary):
        overview.write_overview(pages, table, fault_list, compared)
        cases.write_cases(pages, table, fault_list, compared)
        commits.write_commits(pages, table, stores)
        faults.write_faults(pages, table, fault_list.entries)
    for name in ("upgrade.html", "features.html"):
        pages.write(name, name)
    return sum(not each.is_change for each in fault_list.entries)
