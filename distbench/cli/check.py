"""`distbench check`, which decides whether an upgrade from one stack to another is safe."""

from pathlib import Path
from typing import Annotated

import typer

from distbench.cli import options
from distbench.core.errors import DistbenchError
from distbench.core.tiers import Tier
from distbench.measure import QUICK_TIMING_SECONDS, TIMING_SECONDS, TRIGGER_SECONDS
from distbench.report.choices import SUFFIXES, CheckFormat

_NOT_RUN, _NO_BASELINE = "The check could not run", "There is no baseline to compare with"


def check(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="The stack in use: keras==3.10.0, current, a file, REF:FILE.")
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The stack to move to: latest, keras==3.16.0,jax.")],
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    tier: options.Tiers = None,
    format: Annotated[CheckFormat, typer.Option(help="The report's format.")] = CheckFormat.TEXT,
    reports: Annotated[
        list[Path] | None,
        typer.Option(
            "--report", metavar="FILE", help=f"Also write it here, as {', '.join(SUFFIXES)}. May be repeated."
        ),
    ] = None,
    force: options.Force = False,
    timing_seconds: options.TimingSeconds = None,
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
    """Train on two stacks and decide: go (exit 0), no-go (1) or undecided (2)."""
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.progress import measuring
    from distbench.measure import check as checking
    from distbench.report.comment import not_run_report
    from distbench.report.formats import RENDERERS
    from distbench.stacks.pair import refuse_move_to_itself
    from distbench.system.files import write_atomically

    if unsupported := [path for path in reports or [] if path.suffix.lower() not in SUFFIXES]:
        raise DistbenchError(f"--report {unsupported[0]} must end in one of {', '.join(SUFFIXES)}")
    files = {path: SUFFIXES[path.suffix.lower()] for path in reports or []}
    failure_reason = _NOT_RUN
    try:
        programs = ProgramOptions(scripts, model, data, steps, strategies, requires)
        inputs = resolve_inputs(workloads, cases, tier, repo=repo, laws=laws, programs=programs)
        as_written, old = (old, new), inputs.finder.qualified(old)
        failure_reason = _NO_BASELINE
        inputs.finder.find(old)
        failure_reason, suite, selection = _NOT_RUN, inputs.suite, inputs.selection
        new = inputs.finder.qualified(new, after=old)
        refuse_move_to_itself(inputs.finder, *as_written)
        is_builtin_quick_tier = not (suite.has_own_files or selection.patterns) and selection.tier in (None, Tier.QUICK)
        seconds = (
            timing_seconds
            if timing_seconds is not None
            else QUICK_TIMING_SECONDS
            if is_builtin_quick_tier
            else TIMING_SECONDS
        )
        with measuring() as (log, progress):
            upgrade = checking.check(
                inputs.finder,
                old,
                new,
                suite,
                selection,
                log,
                progress,
                policy=inputs.policy,
                seconds=seconds,
                force=force,
                trigger_seconds=trigger_seconds,
                outputs=list(files),
            )
    except DistbenchError as error:  # still write Markdown, or a pull request would keep an earlier run's comment
        for path in (path for path, kind in files.items() if kind is CheckFormat.MARKDOWN):
            write_atomically(path, not_run_report(old, new, failure_reason, str(error)) + "\n")
        raise
    print(RENDERERS[format](upgrade))
    for path, kind in files.items():
        write_atomically(path, RENDERERS[kind](upgrade) + "\n")
    raise typer.Exit(upgrade.decision.exit_status)
