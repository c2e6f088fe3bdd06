"""`distbench merge` and `distbench pack`, which maintain results folders."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from distbench.cli import options


def merge(
    sources: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Results folders, or folders above them. None is changed.")
    ],
    results: options.Results = None,
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", callback=options.folder_name, help="Merge machines of equal hardware as NAME."),
    ] = None,
) -> None:
    """Bring other folders' results into the results folder. Nothing is lost, and no hardware is mixed."""
    from distbench.asv.merge import AsvFiles
    from distbench.asv.project import find_project
    from distbench.store.merge import merge as merge_folders

    target = find_project(results).results
    merged = merge_folders(sources, target, machine, AsvFiles())
    for note in dict.fromkeys(merged.notes):
        print(f"distbench: {note}", file=sys.stderr)
    for name, counts in merged.counts.items():
        summary = ", ".join(f"{count:,} {what}" for what, count in sorted(counts.items()))
        print(f"{target / name}: {summary or 'no records'}")


def pack(results: options.Results = None) -> None:
    """Compress each stack's records into one archive, a tenth of their size. Every command reads them as before."""
    from distbench.asv.project import find_project
    from distbench.store.locking import results_lock
    from distbench.store.store import Store, machines, no_records

    folder = find_project(results).results
    stores = [Store(folder, machine) for machine in machines(folder)]
    if not stores:
        raise no_records(folder)
    with results_lock(folder):
        count = sum(store.pack() for store in stores)
    for problem in dict.fromkeys(problem for store in stores for problem in store.problems):
        print(f"distbench: {problem}", file=sys.stderr)
    print(f"Packed {count:,} files in {folder}.")
