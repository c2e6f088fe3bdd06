"""distbench advise"""

import sys
from typing import Annotated

import typer

from distbench.cli import options
from distbench.core.errors import DistbenchError
from distbench.report.choices import ShowFormat


def advise(
    start: Annotated[
        str | None,
        typer.Argument(metavar="[FROM]", help="The stack in use. Without it, any fault makes a version unsafe."),
    ] = None,
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    results: options.Results = None,
    machine: options.Machine = None,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
) -> None:
    """Name the newest safe version from the stored results, and what blocks each newer one. Exits 1 if none is safe."""
    from distbench.cli.choosing import choose, machine_to_read
    from distbench.core.patterns import matches
    from distbench.core.stack_names import KERAS, order, track_of, unmarked
    from distbench.judge import advice
    from distbench.judge.history import case_order
    from distbench.judge.outcome import Repeats
    from distbench.judge.pace import speeds_of
    from distbench.report.advice import as_json, as_text
    from distbench.store.recognition import current_records, recognise_earlier_versions
    from distbench.store.store import Store

    chosen = choose(workloads, cases, results=results)
    store = Store(chosen.project.results, machine_to_read(chosen.project.results, machine))
    recognise_earlier_versions(store, chosen.suite.files)
    patterns = chosen.selection.patterns
    records = sorted((each for each in store.all() if matches(each.case, patterns)), key=lambda each: each.measured_at)
    if chosen.suite.has_own_files:  # what was measured before an edit says nothing of them
        by_file = {file: current_records(records, file) for file in chosen.suite.files}
        current = {id(each) for found in by_file.values() for each in found}
        records = [each for each in records if id(each) in current]
        unseen = [file for file, found in by_file.items() if not found]
        if unseen and chosen.suite.named and not patterns:
            raise DistbenchError(f"{unseen[0]} was never measured as it is now; `distbench run RANGE` does that")
    names = sorted({each.case for each in records}, key=case_order)
    if missing := [each for each in patterns or ["*"] if not any(matches(name, [each]) for name in names)]:
        raise DistbenchError(f"no case that matches {missing[0]!r} was ever measured; `distbench run RANGE` does that")
    origin = start and unmarked(chosen.finder.find(start).name)
    track = track_of(origin) if origin else KERAS
    line = {*(each.name for each in chosen.finder.catalogue.track(track)), *(each.stack.name for each in records)}
    newer = sorted(
        (name for name in line if track_of(name) == track and (not origin or order(name) > order(origin))), key=order
    )
    if origin and not any(each.stack.name == origin for each in records):
        raise DistbenchError(f"{origin} was never measured; `distbench run {origin}..` does that, and the newer ones")
    repeats = Repeats()
    stored = {(each.case, each.stack.name): repeats.outcome(each) for each in records}
    found = advice.advise(origin, newer, names, stored, speeds_of(store.pairings()), chosen.policy)
    for said in [*chosen.finder.resolved, *store.problems]:
        print(said, file=sys.stderr)
    print(as_json(found) if format is ShowFormat.JSON else as_text(found))
    raise typer.Exit(0 if found.safe else 1)
