"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from distbench.tiers import Tier

Workloads = Annotated[
    list[Path] | None,
    typer.Option("--workload", metavar="FILE", help="Run only this file's workloads. May be repeated."),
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
Machine = Annotated[
    str | None,
    typer.Option("--machine", metavar="NAME", help="The machine's name in the results. Default: the one asv uses."),
]
