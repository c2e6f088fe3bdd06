"""`distbench advise`, which recommends a version from stored results without training anything."""

import gc
import sys
from typing import Annotated

import typer

from distbench.cli import options
from distbench.report.choices import ShowFormat


def advise(
    start: Annotated[
        str | None,
        typer.Argument(metavar="[FROM]", help="The stack in use. Without it, any fault makes a version unsafe."),
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--feature", metavar="NAME", help="A feature that you use, such as global_clipnorm. May be repeated."
        ),
    ] = None,
    workloads: options.Workloads = None,
    cases: options.Cases = None,
    results: options.Results = None,
    machine: options.MachineToRead = None,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
) -> None:
    """Name the newest safe version and the known faults, without training. Exits 1 if none is plainly safe."""
    gc.disable()  # The summary's many objects all live until the command ends, so collecting only costs time.
    from distbench.cli.advice_inputs import advice_inputs
    from distbench.judge import advice
    from distbench.report.advice import as_json, as_text

    inputs = advice_inputs(start, features or [], workloads, cases, results, machine)
    found = advice.advise(inputs.summary, inputs.start, inputs.newer, inputs.scope, inputs.policy)
    for message in inputs.messages:
        print(message, file=sys.stderr)
    print((as_json if format is ShowFormat.JSON else as_text)(found, inputs.source))
    raise typer.Exit(0 if found.safe else 1)
