"""distbench bisect"""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.errors import DistbenchError
from distbench.report.choices import ShowFormat


def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A stack without the finding.")],
    bad: Annotated[
        str, typer.Argument(metavar="BAD", help="A stack with it. If that is the older one, the fix is found.")
    ],
    case: Annotated[str, typer.Option("--case", metavar="CASE", help="Such as DenseSGD/mirrored-2.")],
    workloads: options.Workloads = None,
    repo: options.Repo = None,
    finding: options.Finding = None,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
    results: options.Results = None,
    machine: options.Machine = None,
) -> None:
    """Find the release or commit that brought or fixed a finding. Exits 1 if it is not down to one."""
    from distbench.bisection.hunt import Hunt, choose_symptom
    from distbench.bisection.probing import Prober
    from distbench.cli.choosing import choose
    from distbench.cli.progress import measuring
    from distbench.measure.plan import discover
    from distbench.measure.project import machine_to_write
    from distbench.measure.suite import one_case
    from distbench.measure.workers import Workers
    from distbench.records.store import Store
    from distbench.report.asv_results import export
    from distbench.report.bisection import as_json, as_text

    chosen = choose(workloads, results=results, repo=repo)
    project, suite, finder = chosen.project, chosen.suite, chosen.finder
    ends = [finder.find(good), finder.find(bad)]
    if ends[0].name == ends[1].name:
        raise DistbenchError(f"GOOD and BAD are both {ends[0].name}")
    finder.repository  # noqa: B018  (a wrong one is refused before anything is measured)
    with (
        measuring() as (log, progress),
        Workers(finder, suite.requires(), log, progress) as workers,
    ):
        cases = discover(suite, workers, ends, progress)
        facts = machine_to_write(project.results, machine, progress.say)
        store = Store(project.results, facts["machine"])
        prober = Prober(workers, store, one_case(case, cases), progress)
        symptom = choose_symptom(prober, ends[0], ends[1], finding)
        progress.say(f"Following what {symptom.having.stack} has and {symptom.lacking.stack} lacks: {symptom.cause}")
        found = store.put_bisection(Hunt(finder, prober, symptom, *ends).run(list(store.bisections())))
        for stack in prober.measured.values():
            export(stack, cases, project.benchmark_dir, project.results, facts, progress.say)
    print(as_json(found) if format is ShowFormat.JSON else as_text(found))
    raise typer.Exit(0 if found.first_bad else 1)
