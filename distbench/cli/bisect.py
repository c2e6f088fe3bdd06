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
    from distbench.asv.export import export
    from distbench.asv.migration import migrate
    from distbench.asv.project import machine_to_write
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.progress import measuring
    from distbench.diagnose.bisect.bisector import Bisector, choose_symptom, require_comparable
    from distbench.diagnose.bisect.probing import Prober
    from distbench.measure.plan import discover
    from distbench.measure.server_pool import ServerPool
    from distbench.project.cases import one_case
    from distbench.report.bisection import as_json, as_text
    from distbench.store.store import Store

    programs = ProgramOptions(scripts, model, data, steps, strategies, requires)
    inputs = resolve_inputs(workloads, results=results, repo=repo, programs=programs)
    project, suite, finder = inputs.project, inputs.suite, inputs.finder
    ends = [finder.find(finder.qualified(each)) for each in (good, bad)]
    require_comparable(*ends)
    finder.repository  # noqa: B018  (opening it refuses a wrong --repo before anything is measured)
    with (
        measuring() as (log, progress),
        ServerPool(finder, suite.requires(), log, progress) as servers,
    ):
        for line in finder.resolved:
            progress.say(line)
        cases = discover(suite, servers, ends, progress)
        facts = machine_to_write(project.results, machine, progress.say)
        migrate(project.results, suite, facts["machine"])
        store = Store(project.results, facts["machine"])
        prober = Prober(servers, store, one_case(case, cases), progress)
        symptom = choose_symptom(prober, ends[0], ends[1], finding)
        progress.say(f"Following what {symptom.having.stack} has and {symptom.lacking.stack} lacks: {symptom.cause}")
        bisection = store.put_bisection(Bisector(finder, prober, symptom, *ends).run(list(store.bisections())))
        for stack in prober.measured.values():
            export(stack, cases, project.benchmark_dir, project.results, facts, progress.say)
    print(as_json(bisection) if format is ShowFormat.JSON else as_text(bisection))
    raise typer.Exit(0 if bisection.first_bad else 1)
