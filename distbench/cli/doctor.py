"""`distbench doctor`, which tests the devices of this machine and the communication between them."""

import os
from typing import Annotated

import typer

from distbench.core.errors import DistbenchError
from distbench.report.choices import ShowFormat


def doctor(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The Python that you train with. Default: the active one.")
    ] = None,
    stack: Annotated[str | None, typer.Option("--stack", metavar="STACK", help="Test this stack instead.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="A longer test counts as hung.")] = 60,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
) -> None:
    """Test each device and each all-reduce, and name what works. Exits 1 if any test fails."""
    from distbench.cli.progress import measuring
    from distbench.diagnose.doctor.checkup import Doctor, users_backends
    from distbench.report.doctor import as_json, as_text
    from distbench.stacks.current import active_python
    from distbench.stacks.finder import Finder
    from distbench.stacks.install import install

    if python and stack:
        raise DistbenchError("give --python or --stack, not both")
    with measuring() as (log, progress):
        environment = dict(os.environ)
        if stack:
            finder = Finder()
            found = finder.find(finder.qualified(stack))
            installed = install(found, finder.lock(found), announce=progress.say)
            python, environment = str(installed.python), installed.environment(environment)
            backends = [installed.backend]
        else:
            backends = users_backends()
        first, *others = backends
        checkup = Doctor(first, python or active_python(), environment, timeout, log, progress.say).examine(others)
    print(as_json(checkup) if format is ShowFormat.JSON else as_text(checkup))
    raise typer.Exit(0 if checkup.healthy else 1)
