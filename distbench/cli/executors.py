"""Where `distbench run` measures: here, on a launcher's nodes, or as Slurm jobs."""

import importlib.util
import os
import shlex
from collections.abc import Iterator
from dataclasses import replace

from distbench.asv.export import export
from distbench.asv.files import MACHINE, read_to_replace
from distbench.asv.migration import migrate
from distbench.asv.project import machine_to_write
from distbench.cli.choosing import Chosen
from distbench.cli.progress import measuring
from distbench.cluster.launch import Launch
from distbench.cluster.slurm import commands
from distbench.cluster.slurm.resources import Resources
from distbench.cluster.team import follow, leading
from distbench.core.errors import ClusterError, StackError
from distbench.core.stack_names import Stack
from distbench.measure.plan import Plan, Request, make_plan
from distbench.measure.progress import Progress
from distbench.measure.sweep import Sweep, Swept
from distbench.store.store import Store


def run_here(chosen: Chosen, request: Request, machine: str | None, launch: Launch | None) -> None:
    with measuring() as (log, progress):
        if launch and launch.rank is None:
            progress.say("This task is no worker, and has nothing to do")
            return
        if "TF_CONFIG" in os.environ and not launch:
            progress.say("TF_CONFIG is left aside; with --executor launcher, multi-worker cases span its nodes")
        stacks = _stacks(chosen, request, progress)
        if launch and launch.rank:
            follow(launch, chosen.finder, chosen.suite, log, progress)
            return
        with leading(launch, chosen.finder, chosen.suite, log, progress) as servers:
            plan = make_plan(request, stacks, chosen.suite, servers, progress)
            facts = machine_to_write(chosen.project.results, machine, progress.say)
            migrate(chosen.project.results, chosen.suite, facts["machine"])
            store = Store(chosen.project.results, facts["machine"])
            _finish(Sweep(plan, plan.selected, servers, store, progress).run(), plan, chosen, store, progress, facts)


def run_on_slurm(chosen: Chosen, request: Request, machine: str | None, resources: Resources) -> None:
    if importlib.util.find_spec("submitit") is None:
        raise ClusterError("--executor slurm needs submitit: install distbench with its extra, as in '.[slurm]'")
    from distbench.cluster.slurm.sweep import SlurmSweep

    os.environ.update(resources.variables)
    partition, nodes = commands.partition(resources.partition or os.environ.get("SBATCH_PARTITION"))
    resources = replace(resources, partition=partition, most_nodes=min(resources.most_nodes or nodes, nodes))
    machine = machine or f"slurm-{partition}"
    migrate(chosen.project.results, chosen.suite, machine)
    store = Store(chosen.project.results, machine)
    with measuring() as (log, progress):
        stacks = _stacks(chosen, request, progress)
        with leading(None, chosen.finder, chosen.suite, log, progress) as servers:
            plan = make_plan(request, stacks, chosen.suite, servers, progress)
        sweep = SlurmSweep(plan, chosen.finder, chosen.suite, servers, store, progress)
        _finish(sweep.run(resources), plan, chosen, store, progress, None)


def _stacks(chosen: Chosen, request: Request, progress: Progress) -> list[Stack]:
    stacks = chosen.finder.select(request.stacks)
    for line in chosen.finder.resolved:
        progress.say(line)
    return stacks


def _finish(
    sweep: Iterator[Swept], plan: Plan, chosen: Chosen, store: Store, progress: Progress, facts: dict[str, str] | None
) -> None:
    """Without `facts`, the machine is as its jobs described it."""
    project, folder, failed = chosen.project, store.folder.parent, []
    for stack, error in sweep:
        facts = facts or read_to_replace(folder / MACHINE, progress.say) or {"machine": folder.name}
        export(stack, plan.cases, project.benchmark_dir, project.results, facts, progress.say)
        if error:
            progress.say(error)
            failed.append(stack.name)
    for problem in dict.fromkeys(store.problems):
        progress.say(problem)
    if store.stacks():
        show = shlex.join(["distbench", "show", "--machine", folder.name])
        progress.say(f"The records are in {store.folder}; `{show}` gives the verdicts.")
    if failed:
        raise StackError(f"not measured, for the reasons above: {', '.join(failed)}")
