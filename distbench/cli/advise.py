"""`distbench advise`, which recommends a version from stored results without training anything."""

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
    from distbench.cli.choosing import machine_to_read, resolve_inputs
    from distbench.core.patterns import matches
    from distbench.core.stack_names import KERAS, order, track_of, unmarked
    from distbench.judge import advice
    from distbench.judge.history import case_order
    from distbench.judge.outcome import OutcomeCache
    from distbench.judge.speed_history import speeds_of
    from distbench.report.advice import as_json, as_text
    from distbench.store.recognition import current_records, recognise_earlier_versions
    from distbench.store.store import Store

    inputs = resolve_inputs(workloads, cases, results=results)
    store = Store(inputs.project.results, machine_to_read(inputs.project.results, machine))
    if inputs.suite.has_own_files:
        recognise_earlier_versions(store, inputs.suite.files)
    patterns = inputs.selection.patterns
    records = sorted((each for each in store.all() if matches(each.case, patterns)), key=lambda each: each.measured_at)
    if inputs.suite.has_own_files:  # records from before an edit do not describe the user's current workloads
        by_file = {file: current_records(records, file) for file in inputs.suite.files}
        current = {id(each) for found in by_file.values() for each in found}
        records = [each for each in records if id(each) in current]
        unmeasured_files = [file for file, found in by_file.items() if not found]
        if unmeasured_files and inputs.suite.named and not patterns:
            raise DistbenchError(
                f"{unmeasured_files[0]} was never measured as it is now; `distbench run RANGE` does that"
            )
    case_names = sorted({each.case for each in records}, key=case_order)
    if missing := [each for each in patterns or ["*"] if not any(matches(name, [each]) for name in case_names)]:
        raise DistbenchError(f"no case that matches {missing[0]!r} was ever measured; `distbench run RANGE` does that")
    origin = start and unmarked(inputs.finder.find(start).name)
    track = track_of(origin) if origin else KERAS
    known_stacks = {
        *(each.name for each in inputs.finder.catalogue.track(track)),
        *(each.stack.name for each in records),
    }
    newer = sorted(
        (name for name in known_stacks if track_of(name) == track and (not origin or order(name) > order(origin))),
        key=order,
    )
    if origin and not any(each.stack.name == origin for each in records):
        raise DistbenchError(f"{origin} was never measured; `distbench run {origin}..` does that, and the newer ones")
    repeats = OutcomeCache()
    stored = {(each.case, each.stack.name): repeats.outcome(each) for each in records}
    found = advice.advise(origin, newer, case_names, stored, speeds_of(store.pairings()), inputs.policy)
    for message in [*inputs.finder.resolved, *store.problems]:
        print(message, file=sys.stderr)
    print(as_json(found) if format is ShowFormat.JSON else as_text(found))
    raise typer.Exit(0 if found.safe else 1)
