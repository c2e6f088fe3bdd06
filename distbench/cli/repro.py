"""`distbench repro`, which turns a finding into a standalone script and a bug report."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from distbench.cli import options
from distbench.core.errors import DistbenchError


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
    scripts: options.Scripts = None,
    steps: options.Steps = None,
    strategies: options.Strategies = None,
    requires: options.Requires = None,
) -> None:
    """Write a standalone script, its pins and a bug report. Exits 1 if the script does not show the fault."""
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.progress import measuring
    from distbench.diagnose.repro.package import REPORT, Reproducer
    from distbench.judge.verdict import judge
    from distbench.measure.plan import discover
    from distbench.measure.server_pool import ServerPool
    from distbench.project.cases import one_case
    from distbench.report import repro as report
    from distbench.store.recognition import recognise_earlier_versions
    from distbench.store.store import Store, machines
    from distbench.system.files import write_atomically

    programs = ProgramOptions(scripts, steps=steps, strategies=strategies, requires=requires)
    inputs = resolve_inputs(workloads, results=results, repo=repo, programs=programs)
    project, suite, finder = inputs.project, inputs.suite, inputs.finder
    found_stack = finder.find(finder.qualified(stack))
    folder = output or Path(re.sub(r"[^\w.+-]+", "-", f"repro-{found_stack.name}-{case}"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DistbenchError(f"{folder} is there already; remove it, or give another --output")
    with (
        measuring() as (log, progress),
        ServerPool(finder, suite.requires(), log, progress) as servers,
    ):
        chosen_case = one_case(case, discover(suite, servers, [found_stack], progress))
        reproducer = Reproducer(finder, servers, chosen_case, progress)
        reproduction = reproducer.reproduce(found_stack.name, folder, finding)
        if privacy_warning := report.warning(reproduction):
            print(privacy_warning, file=sys.stderr)
        if workarounds:
            stores = [Store(project.results, machine) for machine in machines(project.results)]
            for store in stores:
                recognise_earlier_versions(store, [chosen_case.file])
            stored = filter(None, (store.record_of(chosen_case, name) for store in stores for name in store.stacks()))
            part = reproduction.finding.trigger
            wrong = {each.stack.name for each in stored if any(found.trigger == part for found in judge(each).faults)}
            reproducer.add_workarounds(reproduction, wrong)
        write_atomically(folder / REPORT, report.bug_report(reproduction))
    print(report.summary(reproduction))
    raise typer.Exit(0 if reproduction.tried.shows_fault else 1)
