"""`distbench show`, which prints the stored results."""

import sys
from typing import Annotated

import typer

from distbench.cli import options
from distbench.core.errors import DistbenchError
from distbench.report.choices import ShowFormat, Value


def show(
    stacks: Annotated[str | None, typer.Argument(metavar="[RANGE]", help="Only these stacks.")] = None,
    cases: options.Cases = None,
    value: Annotated[Value, typer.Option(help="What the table's cells hold.")] = Value.VERDICT,
    results: options.Results = None,
    machine: options.MachineToRead = None,
    format: Annotated[ShowFormat, typer.Option(help="The output's format.")] = ShowFormat.TEXT,
    repo: options.Repo = None,
) -> None:
    """Show the stored results as a case by version table, with the cause of each finding and the faults."""
    from rich.console import Console

    from distbench.asv.project import find_project
    from distbench.core.patterns import matches
    from distbench.core.stack_names import order
    from distbench.core.wording import listing
    from distbench.judge.faults.listing import list_faults
    from distbench.report.history import Shown, as_json, render
    from distbench.store.reading import read_stacks, stores_to_read, table_of

    project = find_project(results)
    stores = stores_to_read(project.results, machine)
    wanted = None
    if stacks:
        finder = project.finder(repo)
        asked = finder.qualified(stacks)
        is_stored = any(asked in (*store.stacks(), *store.carried.stacks()) for store in stores)
        wanted = {asked} if is_stored else {stack.name for stack in finder.select(asked)}
    measured = read_stacks(stores, also=wanted or ())
    table = table_of(measured, stores) if measured else None
    for problem in (problem for store in stores for problem in store.problems):
        print(f"distbench: {problem}", file=sys.stderr)
    outcomes = [
        outcome
        for each in measured
        for outcome in each.outcomes
        if matches(outcome.case, cases or []) and (wanted is None or outcome.stack in wanted)
    ]
    if not (table and outcomes):
        raise DistbenchError(f"no record in {project.results} matches; `distbench run RANGE` measures more")
    if lacking := sorted((wanted or set()) - {each.stack for each in outcomes}, key=order):
        print(f"distbench: there is no result for {listing(lacking)}", file=sys.stderr)
    shown = Shown.of(outcomes, table, list_faults(table))
    if format is ShowFormat.JSON:
        print(as_json(shown))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a file or a pipe gets whole lines
    for part in render(shown, value, console.width):
        console.print(part)
