"""`distbench bisect`, which searches between two stacks for the change behind a finding."""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.report.choices import ShowFormat


def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A stack without the finding.")],
    bad: Annotated[
        str, typer.Argument(metavar="BAD", help="A stack with it. If BAD is older, the search is for the fix.")
    ],
    case: Annotated[str, typer.Option("--case", metavar="CASE", help="Such as DenseSGD/mirrored-2.")],
    workloads: options.Workloads = None,
    repo: options.Repo = None,
    finding: options.Finding = None,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
    results: options.Results = None,
    machine: options.Machine = None,
    scripts: options.Scripts = None,
    model: options.Model = None,
    data: options.ModelData = None,
    steps: options.Steps = None,
    strategies: options.Strategies = None,
    requires: options.Requires = None,
) -> None:
    """Find the release or commit that introduced or fixed a finding. Exits 1 if no single one is confirmed."""
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.searching import searching
    from distbench.diagnose.bisect.bisector import Bisector, choose_symptom
    from distbench.project.cases import one_case
    from distbench.report.bisection import as_json, as_text

    programs = ProgramOptions(scripts, model, data, steps, strategies, requires)
    inputs = resolve_inputs(workloads, results=results, repo=repo, programs=programs)
    ends = [inputs.finder.find(inputs.finder.qualified(each)) for each in (good, bad)]
    with searching(inputs, ends, machine) as search:
        prober, store = search.prober(one_case(case, search.cases)), search.store
        symptom = choose_symptom(prober, ends[0], ends[1], finding)
        having, lacking = symptom.having.stack, symptom.lacking.stack
        search.progress.say(f"Following what {having} has and {lacking} lacks: {symptom.cause}")
        bisection = store.put_bisection(Bisector(inputs.finder, prober, symptom, *ends).run(store))
    print(as_json(bisection) if format is ShowFormat.JSON else as_text(bisection))
    raise typer.Exit(0 if bisection.first_bad else 1)
