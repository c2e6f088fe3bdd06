"""The `distbench` command."""

import sys
import traceback
from typing import Annotated

import typer

from distbench import __version__
from distbench.cli import (
    advise,
    bisect,
    check,
    comment,
    doctor,
    explore,
    init,
    publish,
    repro,
    results,
    run,
    show,
    stacks,
    trace,
    verify,
)
from distbench.core.errors import DiskFull, DistbenchError
from distbench.system.text import safe_for_logs

app = typer.Typer(
    help="Does this version of Keras, on TensorFlow or JAX, train my model correctly under my strategy, and how fast?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    check.check,
    verify.verify,
    comment.comment,
    advise.advise,
    run.run,
    show.show,
    results.merge,
    results.pack,
    bisect.bisect,
    trace.trace,
    repro.repro,
    explore.explore,
    publish.publish,
    publish.preview,
    init.init,
    doctor.doctor,
    stacks.stacks,
    stacks.resolve,
    stacks.clean,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command line. Any error exits with status 2."""
    try:
        app(prog_name="distbench")
    except (DistbenchError, OSError) as error:
        if isinstance(error, OSError) and error.errno in DiskFull.ERRNOS:
            error = DiskFull(error.filename or "the cache, the temporary folder or the output")
        print(safe_for_logs(f"distbench: {error}"), file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status would be 1, which means no-go
        traceback.print_exc()
        print("distbench: this is a bug in distbench; please report it with the lines above", file=sys.stderr)
        sys.exit(2)
