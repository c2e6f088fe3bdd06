"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from distbench.core.errors import DistbenchError
from distbench.core.tiers import Tier
from distbench.measure import QUICK_TIMING_SECONDS, TIMING_SECONDS
from distbench.project.programs import DEFAULT_STEPS

Workloads = Annotated[
    list[Path] | None,
    typer.Option("--workload", metavar="FILE", help="Run only this file's workloads. May be repeated."),
]
Scripts = Annotated[
    list[str] | None,
    typer.Option(
        "--script",
        metavar="COMMAND",
        help="Train what this fits: 'train.py ARGS', '-m package.module' or a notebook. May be repeated.",
    ),
]
Model = Annotated[
    Path | None,
    typer.Option("--model", metavar="FILE", help="Load and resume this .keras or .h5 file, or a script's weights."),
]
ModelData = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="An .npz file with x and y for --model.")
]
Steps = Annotated[
    int | None,
    typer.Option("--steps", min=1, metavar="N", help=f"The most steps of a script's fit. Default: {DEFAULT_STEPS}."),
]
Strategies = Annotated[
    list[str] | None,
    typer.Option("--strategy", metavar="NAME", help="A script's strategy, in place of mirrored-2. May be repeated."),
]
Requires = Annotated[
    list[str] | None,
    typer.Option("--requires", metavar="PACKAGE", help="Also install this package in each stack. May be repeated."),
]
Cases = Annotated[
    list[str] | None,
    typer.Option("--case", metavar="GLOB", help="Only these cases, such as 'Dense*/mirrored-2'. May be repeated."),
]
Tiers = Annotated[
    Tier | None,
    typer.Option("--tier", help="How much to run. Default: the smallest tier that has a matching case."),
]
Results = Annotated[
    Path | None,
    typer.Option("--results", metavar="DIR", help="The results folder. Default: asv.conf.json's, or ./results."),
]


def folder_name(name: str | None) -> str | None:
    """Validates a --machine value, which must be usable as the name of a folder."""
    if name is not None and (name != Path(name).name or name in ("", "..")):
        raise DistbenchError(f"the machine name {name!r} cannot be the name of a folder")
    return name


Machine = Annotated[
    str | None,
    typer.Option(
        "--machine",
        metavar="NAME",
        callback=folder_name,
        help="The machine's name in the results. Default: the one asv uses.",
    ),
]
MachineToRead = Annotated[
    str | None,
    typer.Option("--machine", metavar="NAME", callback=folder_name, help="Only this machine's results. Default: all."),
]
TimingSeconds = Annotated[
    int | None,
    typer.Option(
        "--timing-seconds",
        min=0,
        metavar="SECONDS",
        help=f"Time to spend on settling speed, beyond what a large change needs. Default: {TIMING_SECONDS:.0f}, "
        f"or {QUICK_TIMING_SECONDS:.0f} for a check of the whole built-in quick tier.",
    ),
]
TriggerSeconds = Annotated[
    int,
    typer.Option(
        "--trigger-seconds",
        min=0,
        metavar="SECONDS",
        help="Time for finding your faults' triggers, and as much again for the right side of a change.",
    ),
]
Laws = Annotated[
    bool, typer.Option("--laws", help="Also train in other ways that must give the same result, on one device.")
]
Force = Annotated[bool, typer.Option("--force", help="Also measure what is already measured.")]
Repo = Annotated[
    str | None,
    typer.Option("--repo", metavar="REPO", help="A Keras repository, as a path or URL. Its commits are then stacks."),
]
Finding = Annotated[
    str | None,
    typer.Option(
        "--finding", metavar="KIND", help="Which of several findings, by kind or verdict. Default: the worst."
    ),
]
