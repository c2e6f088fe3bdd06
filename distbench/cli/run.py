"""`distbench run`, which measures a range of stacks into the results folder."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from distbench.cli import options
from distbench.cluster.slurm.resources import DEFAULT_MINUTES, Resources, parse_extra, parse_minutes
from distbench.core.errors import DistbenchError


class Executor(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"
    LAUNCHER = "launcher"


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
    any_machine: Annotated[
        bool, typer.Option("--any-machine", help="Leave out what another machine has measured into these results.")
    ] = False,
    timing: Annotated[bool, typer.Option(help="Also measure speed. If not, a later run can add it.")] = True,
    timing_seconds: options.TimingSeconds = None,
    repo: options.Repo = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Only the I-th of N parts of the cases.")] = "1/1",
    executor: Annotated[
        Executor, typer.Option(help="Here, as Slurm jobs, or on the nodes that TF_CONFIG names.")
    ] = Executor.LOCAL,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="Slurm: the partition.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, metavar="N", help="Slurm: GPUs on each node of a job.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="Slurm: cores on each node of a job.")] = None,
    time: Annotated[
        str | None,
        typer.Option("--time", metavar="TIME", help=f"Slurm: a job's limit. Default: {DEFAULT_MINUTES} minutes."),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Slurm: the most nodes for a case. Default: one per worker.")
    ] = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION", help="Slurm: another option, such as mem=16G. May be repeated."),
    ] = None,
    laws: options.Laws = False,
    scripts: options.Scripts = None,
    model: options.Model = None,
    data: options.ModelData = None,
    steps: options.Steps = None,
    strategies: options.Strategies = None,
    requires: options.Requires = None,
) -> None:
    """Measure a range of stacks into the results folder. Run it again to resume."""
    from distbench.cli.choosing import ProgramOptions, resolve_inputs
    from distbench.cli.executors import run_here, run_on_slurm
    from distbench.cluster.launch import from_tf_config
    from distbench.measure.plan import Request, Shard

    slurm_options = {"partition": partition, "gpus": gpus, "cpus": cpus, "time": time, "nodes": nodes, "sbatch": sbatch}
    if executor is not Executor.SLURM and (
        given := [name for name, value in slurm_options.items() if value is not None]
    ):
        raise DistbenchError(f"--{given[0]} needs --executor slurm")
    programs = ProgramOptions(scripts, model, data, steps, strategies, requires)
    inputs = resolve_inputs(workloads, cases, tier, results=results, repo=repo, laws=laws, programs=programs)
    stacks = inputs.finder.qualified(stacks)
    request = Request(stacks, inputs.selection, Shard.parse(shard), force, timing, timing_seconds, any_machine)
    if executor is Executor.SLURM:
        minutes = DEFAULT_MINUTES if time is None else parse_minutes(time)
        run_on_slurm(
            inputs, request, machine, Resources(partition, gpus, cpus, minutes, nodes, parse_extra(sbatch or []))
        )
    else:
        launch = from_tf_config(os.environ.get("TF_CONFIG", "")) if executor is Executor.LAUNCHER else None
        run_here(inputs, request, machine, launch)
