"""distbench run"""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.errors import StackError


def run(
    stacks: Annotated[
        str,
        typer.Argument(metavar="RANGE", help="FIRST..LAST with both ends included, one stack, or a track."),
    ],
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    tier: options.Tiers = None,
    results: options.Results = None,
    machine: options.Machine = None,
    force: options.Force = False,
    timing_seconds: options.TimingSeconds = None,
    repo: options.Repo = None,
) -> None:
    """Measure a range of stacks into the results folder. Run it again to resume."""
    from distbench.cli.choosing import choose
    from distbench.cli.progress import measuring
    from distbench.files import builtin_dir
    from distbench.measure.project import machine_facts
    from distbench.measure.sweep import Sweep
    from distbench.records.store import Store
    from distbench.report.asv_results import export

    chosen = choose(workloads, cases, tier, results=results, repo=repo)
    project, facts = chosen.project, machine_facts(machine)
    store = Store(project.results, facts["machine"])
    failed = []
    with measuring() as (log, progress):
        sweep = Sweep(chosen.finder, chosen.suite, store, log, progress)
        for swept in sweep.run(stacks, chosen.selection, force=force, seconds=timing_seconds):
            export(swept.stack, swept.cases, project.benchmarks or builtin_dir(), project.results, facts)
            if swept.error:
                progress.say(str(swept.error))
                failed.append(swept.stack.name)
        for problem in dict.fromkeys(store.problems):
            progress.say(f"{problem}; it is kept as .unreadable")
        progress.say(f"The records are in {store.folder}; `distbench show` gives the verdicts.")
    if failed:
        raise StackError(f"not measured, for the reasons above: {', '.join(failed)}")
