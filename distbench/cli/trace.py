"""`distbench trace`, which finds the commit behind every difference between two stacks."""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.report.choices import ShowFormat


def trace(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier release or commit.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later one.")],
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    tier: options.Tiers = None,
    repo: options.Repo = None,
    timing: Annotated[bool, typer.Option(help="Also follow changes in speed, and time each commit found.")] = True,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
    results: options.Results = None,
    machine: options.Machine = None,
) -> None:
    """Find the commit behind every change between two stacks. Exits 1 if any change has no single confirmed one."""
    from distbench.cli.choosing import resolve_inputs
    from distbench.cli.searching import searching
    from distbench.core.errors import DistbenchError
    from distbench.diagnose.bisect import lines, tracing
    from distbench.measure.plan import Request, select_cases
    from distbench.report.bisection import several_as_json, several_as_text

    inputs = resolve_inputs(workloads, cases, tier, results=results, repo=repo)
    ends = [inputs.finder.find(inputs.finder.qualified(each)) for each in (old, new)]
    if not inputs.finder.repository:
        raise DistbenchError("trace needs Keras's commits: give --repo, with the path or the URL of a repository")
    if not lines.is_older(inputs.finder, *ends):  # a change is reported as it happened, from the earlier to the later
        ends.reverse()
    with searching(inputs, ends, machine) as search:
        selected = select_cases(inputs.selection, search.cases, search.progress)
        search.measure_ends(Request(f"{old}..{new}", inputs.selection, timing=False), selected)
        found = list(tracing.trace(inputs.finder, search.store, selected, search.prober, *ends, timing=timing))
    names = ends[0].name, ends[1].name
    is_json = format is ShowFormat.JSON
    print(several_as_json(found, *names) if is_json else several_as_text(found, *names, case_count=len(selected)))
    raise typer.Exit(0 if all(each.has_commit for each in found) else 1)
