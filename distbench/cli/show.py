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
    machine: options.Machine = None,
    format: Annotated[ShowFormat, typer.Option(help="The output's format.")] = ShowFormat.TEXT,
    repo: options.Repo = None,
) -> None:
    """Show the stored results as a case by version table, with the cause of each finding."""
    from rich.console import Console

    from distbench.asv.project import find_project
    from distbench.cli.choosing import machine_to_read
    from distbench.core.patterns import matches
    from distbench.judge.history import histories
    from distbench.judge.outcome import outcome
    from distbench.judge.speed_history import speeds_of
    from distbench.report.history import as_json, render
    from distbench.store.store import Store

    project = find_project(results)
    folder = project.results
    store = Store(folder, machine_to_read(folder, machine, any_will_do=True))
    records = [record for record in store.all() if matches(record.case, cases or [])]
    if stacks:
        wanted = {stack.name for stack in project.finder(repo).select(stacks)}
        records = [record for record in records if record.stack.name in wanted]
    speeds = speeds_of(store.pairings())
    for problem in store.problems:
        print(f"distbench: {problem}", file=sys.stderr)
    if not records:
        raise DistbenchError(f"no record in {store.folder} matches; `distbench run RANGE` measures more")
    track_histories = histories(map(outcome, records))
    commits = {record.stack.name: record.stack.keras_commit for record in records if record.stack.keras_commit}
    if format is ShowFormat.JSON:
        print(as_json(track_histories, speeds, commits))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a file or a pipe gets whole lines
    for history in track_histories:
        for part in render(history, speeds, commits, value, console.width):
            console.print(part)
        console.print()
