"""distbench repro"""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from distbench.cli import options
from distbench.errors import DistbenchError


def repro(
    stack: Annotated[str, typer.Argument(metavar="STACK", help="A stack on which the case is wrong.")],
    case: Annotated[str, typer.Argument(metavar="CASE", help="Such as DenseSGD/mirrored-2.")],
    workloads: options.Workloads = None,
    output: Annotated[
        Path | None, typer.Option("--output", metavar="DIR", help="An empty or new folder. Default: repro-STACK-CASE.")
    ] = None,
    finding: options.Finding = None,
    workarounds: Annotated[bool, typer.Option(help="Also measure nearby settings and releases.")] = True,
    repo: options.Repo = None,
    results: options.Results = None,
) -> None:
    """Write a standalone script, its pins and a bug report. Exits 1 if the script does not show the fault."""
    from distbench.cli.choosing import choose
    from distbench.cli.progress import measuring
    from distbench.files import write_atomically
    from distbench.judge.verdict import judge
    from distbench.measure.plan import discover
    from distbench.measure.suite import one_case
    from distbench.measure.workers import Workers
    from distbench.records.store import Store, machines
    from distbench.report import repro as report
    from distbench.repro.package import REPORT, Reproducer

    given = choose(workloads, results=results, repo=repo)
    project, suite, finder = given.project, given.suite, given.finder
    found_stack = finder.find(stack)
    folder = output or Path(re.sub(r"[^\w.+-]+", "-", f"repro-{found_stack.name}-{case}"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DistbenchError(f"{folder} is there already; remove it, or give another --output")
    with (
        measuring() as (log, progress),
        Workers(finder, suite.requires(), log, progress) as workers,
    ):
        chosen = one_case(case, discover(suite, workers, [found_stack], progress))
        reproducer = Reproducer(finder, workers, chosen, progress)
        found = reproducer.reproduce(found_stack.name, folder, finding)
        if private := report.warning(found):
            print(private, file=sys.stderr)
        if workarounds:
            stores = [Store(project.results, machine) for machine in machines(project.results)]
            stored = filter(None, (chosen.stored(store, name) for store in stores for name in store.stacks()))
            reproducer.add_workarounds(found, {each.stack.name for each in stored if judge(each).faults})
        write_atomically(folder / REPORT, report.bug_report(found))
    print(report.summary(found))
    raise typer.Exit(0 if found.tried.shows_fault else 1)
