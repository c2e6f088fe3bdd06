"""Writes every page, from what was read."""

from pathlib import Path

from distbench.core.findings import Difference
from distbench.core.schema import Bisection
from distbench.core.stack_names import FIRST_RELEASE
from distbench.site import cases, faults, overview, stacks, upgrade
from distbench.site.boards import Board, boards
from distbench.site.entries import entries
from distbench.site.pages import Pages
from distbench.site.records import Measured
from distbench.stacks.catalogue import Catalogue


def write_pages(
    measured: list[Measured],
    bisections: dict[str, list[Bisection]],
    results: Path,
    site: Path,
    *,
    with_asv: bool,
    unreadable: int,
) -> int:
    """Returns the number of faults."""
    catalogue = Catalogue()
    releases = {track: [stack.name for stack in catalogue.track(track)] for track in FIRST_RELEASE}
    found: list[Board] = []
    for machine in sorted({each.machine for each in measured}):
        # Which commit brought a fault holds for any machine that shows the fault. Speed is each machine's own.
        others = (
            each
            for name, own in bisections.items()
            if name != machine
            for each in own
            if each.kind != Difference.SLOWER
        )
        known = [*bisections[machine], *others]
        found += boards(machine, [each for each in measured if each.machine == machine], known, releases)
    listed = entries(found)
    pages = Pages(site, found, with_asv=with_asv, unreadable=unreadable)
    pages.write("static/verdicts.css", "verdicts.css")
    overview.write_overview(pages, found, listed)
    cases.write_cases(pages, found)
    upgrade.write_upgrade(pages, found)
    stacks.write_stacks(pages, found, measured, results, catalogue)
    faults.write_faults(pages, found, listed)
    return sum(len(board.faults) for board in found)
