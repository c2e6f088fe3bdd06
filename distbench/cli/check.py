"""distbench check"""

from typing import Annotated

import typer

from distbench.cli import options
from distbench.measure import QUICK_TIMING_SECONDS, TIMING_SECONDS
from distbench.report.choices import CheckFormat
from distbench.tiers import Tier


def check(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The stack in use, such as keras==3.10.0.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The stack to move to.")],
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    tier: options.Tiers = None,
    format: Annotated[CheckFormat, typer.Option(help="The report's format.")] = CheckFormat.TEXT,
    force: options.Force = False,
    timing_seconds: options.TimingSeconds = None,
    repo: options.Repo = None,
) -> None:
    """Train on two stacks and decide: go (exit 0), no-go (1) or undecided (2)."""
    from distbench.cli.progress import measuring
    from distbench.measure import check as checking
    from distbench.measure.project import find_project
    from distbench.measure.suite import Selection, Suite
    from distbench.report.check import RENDERERS

    project = find_project()
    suite = Suite.of(workloads or [], project.benchmarks)
    plain = not (suite.has_own_files or cases) and tier in (None, Tier.QUICK)
    seconds = timing_seconds if timing_seconds is not None else QUICK_TIMING_SECONDS if plain else TIMING_SECONDS
    selection = Selection(cases or [], tier)
    with measuring() as (log, progress):
        upgrade = checking.check(
            project.finder(repo), old, new, suite, selection, log, progress, seconds=seconds, force=force
        )
    print(RENDERERS[format](upgrade))
    raise typer.Exit(upgrade.decision.exit_status)
