"""Builds the site from a results folder."""

import contextlib
import gc
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.errors import DistbenchError
from distbench.files import site_sources
from distbench.records.store import Store, machines, no_records
from distbench.report.site.asv_site import has_asv_results, publish_asv
from distbench.report.site.output import replacing
from distbench.report.site.reading import Measured, read_stack
from distbench.report.site.scripts import write_data
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.names import FIRST_RELEASE

# More readers would only wait for the pages, which one process writes.
_MOST_READERS = 4


@dataclass(frozen=True)
class Published:
    records: int
    faults: int
    problems: list[str]


def publish(results: Path, output: Path, asv_settings: dict[str, Any] | None) -> Published:
    """With `asv_settings`, which may be empty, stock asv's site goes under asv/."""
    stacks = [(machine, stack) for machine in machines(results) for stack in Store(results, machine).stacks()]
    if not stacks:
        raise no_records(results)
    if output.resolve().is_relative_to(results.resolve()):
        raise DistbenchError(f"{output} is inside the results folder, where asv would read it; choose another --output")
    with replacing(output) as site, _without_collecting():
        measured = _read(results, stacks, site)
        problems = [problem for each in measured for problem in each.problems]
        measured = [each for each in measured if each.outcomes]
        if not measured:
            raise DistbenchError("\n".join([*problems, str(no_records(results))]))
        if with_asv := asv_settings is not None and has_asv_results(results):
            publish_asv(results, asv_settings or {}, site / "asv")
        faults = _write(measured, results, site, with_asv=with_asv, unreadable=len(problems))
    return Published(sum(len(each.outcomes) for each in measured), faults, problems)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Records hold no cycles, and looking for some among millions of objects would double the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _read(results: Path, stacks: list[tuple[str, str]], site: Path) -> list[Measured]:
    shutil.copytree(site_sources() / "static", site / "static", copy_function=shutil.copyfile)
    pool = ProcessPoolExecutor(min(_MOST_READERS, os.cpu_count() or 1), initializer=gc.disable)
    try:
        drawing = pool.submit(_write_charts, site)
        readings = [pool.submit(read_stack, results, machine, stack, site) for machine, stack in stacks]
        drawing.result()
        return [each.result() for each in readings]
    finally:
        pool.shutdown(cancel_futures=True)


def _write_charts(site: Path) -> None:
    from distbench.report.site import charts, vega

    write_data(site, "data/charts.js", charts.specifications())
    (site / "static" / "vega.js").write_text(vega.bundle(), encoding="utf-8")


def _write(measured: list[Measured], results: Path, site: Path, *, with_asv: bool, unreadable: int) -> int:
    # pandas starts threads, so it is imported only once the readers have been forked.
    from distbench.report.site import boards, cases, entries, faults, overview, pages, stacks, upgrade

    catalogue = Catalogue()
    releases = {track: [stack.name for stack in catalogue.track(track)] for track in FIRST_RELEASE}
    found: list[boards.Board] = []
    for machine in sorted({each.machine for each in measured}):
        outcomes = [outcome for each in measured if each.machine == machine for outcome in each.outcomes]
        found += boards.boards(machine, outcomes, releases)
    listed = entries.entries(found)
    writer = pages.Pages(site, found, with_asv=with_asv, unreadable=unreadable)
    writer.write("static/verdicts.css", "verdicts.css")
    overview.write_overview(writer, found, listed)
    cases.write_cases(writer, found)
    upgrade.write_upgrade(writer, found)
    stacks.write_stacks(writer, found, measured, results, catalogue)
    faults.write_faults(writer, found, listed)
    return sum(len(board.faults) for board in found)
