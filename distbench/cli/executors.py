"""Where `distbench run` measures: here, on a launcher's nodes, or as Slurm jobs."""

import importlib.util
import os
import shlex
from collections.abc import Iterator
from dataclasses import replace

from distbench.asv.export import export
from distbench.asv.files import MACHINE_FILE, read_to_replace
from distbench.asv.migration import migrate
from distbench.asv.project import machine_to_write
from distbench.cli.choosing import CommandInputs
from distbench.cli.progress import measuring
from distbench.cluster.launch import Launch
from distbench.cluster.roles import as_chief, serve_chief
from distbench.cluster.slurm import commands
from distbench.cluster.slurm.resources import Resources
from distbench.core.errors import ClusterError, StackError
from distbench.core.stack_names import Stack
from distbench.measure.carrying.carrier import Carrier
from distbench.measure.plan import Plan, Request, make_plan
from distbench.measure.progress import Progress
from distbench.measure.sweep import StackOutcome, Sweep
from distbench.store.store import Store


def run_here(inputs: CommandInputs, request: Request, machine: str | None, launch: Launch | None) -> None:
    """Measures the request on this machine, or as one node of `launch`, where rank 0 leads and stores the results."""
    with measuring() as (log, progress):
        if launch and launch.rank is None:
            progress.say("This task is no worker, and has nothing to do")
            return
        if "TF_CONFIG" in os.environ and not launch:
            progress.say("TF_CONFIG is left aside; with --executor launcher, multi-worker cases span its nodes")
        stacks = _select_stacks(inputs, request, progress)
        if launch and launch.rank:
            serve_chief(launch, inputs.finder, inputs.suite, log, progress)
            return
        with as_chief(launch, inputs.finder, inputs.suite, log, progress) as servers:
            plan = make_plan(request, stacks, inputs.suite, servers, progress)
            facts = machine_to_write(inputs.project.results, machine, progress.say)
            migrate(inputs.project.results, inputs.suite, facts["machine"])
            store = Store(inputs.project.results, facts["machine"])
            with Carrier(store, servers.install, servers.get) as carrier:
                sweep = Sweep(plan, plan.selected, servers, store, progress, None if launch else carrier)
                _export_and_report(sweep.run(), plan, inputs, store, progress, facts)


def run_on_slurm(inputs: CommandInputs, request: Request, machine: str | None, resources: Resources) -> None:
    """Plans the request on this machine, and measures it in Slurm jobs."""
    if importlib.util.find_spec("submitit") is None:
        raise ClusterError("--executor slurm needs submitit: install distbench with its extra, as in '.[slurm]'")
    from distbench.cluster.slurm.sweep import SlurmSweep

    os.environ.update(resources.variables)
    partition, nodes = commands.partition(resources.partition or os.environ.get("SBATCH_PARTITION"))
    resources = replace(resources, partition=partition, max_nodes=min(resources.max_nodes or nodes, nodes))
    machine = machine or f"slurm-{partition}"
    migrate(inputs.project.results, inputs.suite, machine)
    store = Store(inputs.project.results, machine)
    with measuring() as (log, progress):
        stacks = _select_stacks(inputs, request, progress)
        with as_chief(None, inputs.finder, inputs.suite, log, progress) as servers:
            plan = make_plan(request, stacks, inputs.suite, servers, progress)
        sweep = SlurmSweep(plan, inputs.finder, inputs.suite, servers, store, progress)
        _export_and_report(sweep.run(resources), plan, inputs, store, progress, None)


def _select_stacks(inputs: CommandInputs, request: Request, progress: Progress) -> list[Stack]:
    """Finds the stacks of the requested range, and tells the user what each name resolved to."""
    stacks = inputs.finder.select(request.stacks)
    for line in inputs.finder.resolved:
        progress.say(line)
    return stacks


def _export_and_report(
    sweep: Iterator[StackOutcome],
    plan: Plan,
    inputs: CommandInputs,
    store: Store,
    progress: Progress,
    facts: dict[str, str] | None,
) -> None:
    """Runs the sweep, exports each stack's results to asv, and raises StackError at the end if any stack failed.

    `facts` is asv's description of the machine. If it is None, the description that the Slurm jobs wrote is used.
    """
    project, folder, failed = inputs.project, store.folder.parent, []
    for stack, error in sweep:
        facts = facts or read_to_replace(folder / MACHINE_FILE, progress.say) or {"machine": folder.name}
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
