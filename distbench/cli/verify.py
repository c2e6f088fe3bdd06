"""`distbench verify`, which says whether one stack trains some cases correctly, with no other to compare it with."""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.measure import TRIGGER_SECONDS


def verify(
    stack: Annotated[
        str, typer.Argument(metavar="STACK", help="The stack to train on: keras==3.16.0, current, a file.")
    ],
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    tier: options.Tiers = None,
    force: options.Force = False,
    repo: options.Repo = None,
    trigger_seconds: options.TriggerSeconds = TRIGGER_SECONDS,
    laws: options.Laws = False,
    scripts: options.Scripts = None,
    model: options.Model = None,
    data: options.ModelData = None,
    steps: options.Steps = None,
    strategies: options.Strategies = None,
    requires: options.Requires = None,
) -> None:
    """Train on one stack, against one device: right (exit 0), wrong (1) or undecided (2)."""
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.progress import measuring
    from distbench.judge.policy import Policy
    from distbench.measure.check import check
    from distbench.report.verification import as_text, exit_status

    programs = ProgramOptions(scripts, model, data, steps, strategies, requires)
    inputs = resolve_inputs(workloads, cases, tier, repo=repo, laws=laws, programs=programs)
    stack = inputs.finder.qualified(stack)
    with measuring() as (log, progress):
        found = check(
            inputs.finder,
            stack,
            stack,
            inputs.suite,
            inputs.selection,
            log,
            progress,
            policy=Policy(),
            seconds=0,
            force=force,
            trigger_seconds=trigger_seconds,
        )
    print(as_text(found))
    raise typer.Exit(exit_status(found))
