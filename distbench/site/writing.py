"""Builds the boards from the records that were read, and writes every page."""

from pathlib import Path

from distbench.core.findings import Difference
from distbench.core.schema import Bisection
from distbench.core.stack_names import FIRST_RELEASE
from distbench.site import cases, faults, overview, stacks, upgrade
from distbench.site.boards import Board, boards
from distbench.site.entries import entries
from distbench.site.pages import Pages
from distbench.site.records import StackResults
from distbench.stacks.catalogue import Catalogue


def write_pages(
    measured: list[StackResults],
    bisections: dict[str, list[Bisection]],
    results: Path,
    site: Path,
    *,
    with_asv: bool,
    unreadable: int,
) -> int:
    """Writes all pages into `site`, and returns the number of faults. `bisections` are listed by machine."""
    catalogue = Catalogue()
    releases = {track: [stack.name for stack in catalogue.track(track)] for track in FIRST_RELEASE}
    all_boards: list[Board] = []
    for machine in sorted({each.machine for each in measured}):
        # The commit that introduced a fault is the same on every machine that shows the fault, so the bisections of
        # other machines count too. Those of slowdowns do not, because speed depends on the machine.
        others = (
            each
            for name, own in bisections.items()
            if name != machine
            for each in own
            if each.kind != Difference.SLOWER
        )
        known = [*bisections[machine], *others]
        all_boards += boards(machine, [each for each in measured if each.machine == machine], known, releases)
    fault_entries = entries(all_boards)
    pages = Pages(site, all_boards, with_asv=with_asv, unreadable=unreadable)
    pages.write("static/verdicts.css", "verdicts.css")
    overview.write_overview(pages, all_boards, fault_entries)
    cases.write_cases(pages, all_boards)
    upgrade.write_upgrade(pages, all_boards)
    stacks.write_stacks(pages, all_boards, measured, results, catalogue)
    faults.write_faults(pages, all_boards, fault_entries)
    return sum(len(board.faults) for board in all_boards)
