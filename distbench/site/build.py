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

from distbench.core.errors import DistbenchError
from distbench.judge.table import StackResults
from distbench.site.drawing import write_chart_assets
from distbench.site.output import replacing
from distbench.site.processes import start_helper
from distbench.site.records import read_stacks
from distbench.store.reading import table_of
from distbench.store.store import Store, machines, no_records

# More reading processes would gain little, because a single process then builds the table.
_MOST_READERS = 4
_STACKS_PER_BATCH = 50


@dataclass(frozen=True)
class PublishSummary:
    records: int
    faults: int
    problems: list[str]


def publish(results: Path, output: Path, asv_settings: dict[str, Any] | None) -> PublishSummary:
    """Builds the site, and replaces the one in `output` once the new one is complete.

    Unless `asv_settings` is None, asv's standard site is built too, under asv/. The settings may be empty.
    """
    batches = list(_batches(results))
    if not batches:
        raise no_records(results)
    if output.resolve().is_relative_to(results.resolve()):
        raise DistbenchError(f"{output} is inside the results folder, where asv would read it; choose another --output")
    with replacing(output) as site, _without_garbage_collection():
        with _reading_in_parallel(results, batches, site) as readings:
            # These are imported here, so that they load while the readers work.
            from distbench.asv.publish import publish_asv
            from distbench.site.writing import write_pages

            read = list(readings)
        problems = [problem for _, own in read for problem in own]
        measured = [each for some, _ in read for each in some if each.outcomes]
        if not measured:
            raise DistbenchError("\n".join([*problems, str(no_records(results))]))
        stores = [Store(results, machine) for machine in machines(results)]
        table = table_of(measured, stores)
        problems += [problem for store in stores for problem in store.problems]
        unreadable = len(problems)
        with_asv = asv_settings is not None and publish_asv(results, asv_settings, site / "asv", problems)
        faults = write_pages(table, measured, stores, results, site, with_asv=with_asv, unreadable=unreadable)
    return PublishSummary(sum(len(each.outcomes) for each in measured), faults, problems)


def _batches(results: Path) -> Iterator[tuple[str, list[str]]]:
    """Yields a machine and some of its stacks for each task of the reading processes."""
    for machine in machines(results):
        stacks = Store(results, machine).stacks()
        for start in range(0, len(stacks), _STACKS_PER_BATCH):
            yield machine, stacks[start : start + _STACKS_PER_BATCH]


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Switches off the garbage collector for the block.

    Records hold no reference cycles, and searching millions of objects for some would double the time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # otherwise the next collection would still scan all those objects
        gc.enable()


@contextlib.contextmanager
def _reading_in_parallel(
    results: Path, batches: list[tuple[str, list[str]]], site: Path
) -> Iterator[Iterator[tuple[list[StackResults], list[str]]]]:
    """Copies static files, starts the processes that read records and write chart assets, and yields the records."""
    (site / "static").mkdir()
    for path in Path(__file__).with_name("static").iterdir():
        shutil.copyfile(path, site / "static" / path.name)
    pool = ProcessPoolExecutor(min(_MOST_READERS, os.cpu_count() or 1), initializer=start_helper)
    try:
        chart_assets = pool.submit(write_chart_assets, site)
        readings = [pool.submit(read_stacks, results, machine, stacks, site) for machine, stacks in batches]
        yield (each.result() for each in readings)
        chart_assets.result()
    finally:
        pool.shutdown(cancel_futures=True)
