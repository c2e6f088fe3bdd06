"""`distbench stacks`, `distbench resolve` and `distbench clean`, which list, look up and remove stacks."""

import sys
from typing import Annotated

import typer

from distbench.cli import options
from distbench.core.errors import StackError, hide_credentials


def stacks(
    refresh: Annotated[bool, typer.Option("--refresh", help="First add new releases from the package index.")] = False,
) -> None:
    """List the known stacks."""
    from distbench.stacks.catalogue import Catalogue
    from distbench.stacks.install import installed_names

    catalogue = Catalogue()
    added = list(catalogue.refresh()) if refresh else []
    installed = installed_names()
    rows: list[tuple[str, ...]] = [("stack", "track", "keras", "tensorflow", "jax", "released", "")]
    for each in catalogue.all():
        state = "installed" if each.name in installed else ""
        facts = (text or "-" for text in (each.track, each.keras, each.tensorflow, each.jax))
        rows.append((each.name, *facts, each.date[:10], state))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
    if refresh:
        names = ", ".join(each.name for each in added if not isinstance(each, StackError))
        print(
            f"Added to {catalogue.refresh_home}: {names}" if names else "No release was added.",
            file=sys.stderr,
        )
    if errors := [str(each) for each in added if isinstance(each, StackError)]:
        raise StackError("\n".join(errors))


def resolve(
    stack: Annotated[str, typer.Argument(metavar="STACK", help="Such as requirements.txt, REF:uv.lock or latest.")],
    workloads: options.Workloads = None,
    repo: options.Repo = None,
    against: Annotated[
        str | None, typer.Option(metavar="OLD", help="Name the requirements that changed since OLD but are left out.")
    ] = None,
) -> None:
    """Print the stack that a name or file resolves to, and its pins. Nothing is installed."""
    from distbench.cli.choosing import resolve_inputs
    from distbench.stacks import left_out, locks
    from distbench.stacks.pair import side_of

    finder = resolve_inputs(workloads, repo=repo).finder
    against = against and finder.qualified(against)
    stack = finder.qualified(stack, after=against)
    old, new = side_of(finder, against or stack), side_of(finder, stack)
    for line in finder.resolved:
        print(line, file=sys.stderr)
    for sentence in [*left_out.not_tested(old, new), *([] if against else left_out.not_installed(new, most=None))]:
        print(f"Not tested: {sentence}", file=sys.stderr)
    # Two files with the same output have the same stack, so it shows whatever could hide a difference.
    pins = [f"# {pin}" if locks.distribution_of(pin) == locks.PYTHON else pin for pin in new.lock]
    unknown = [f"# not installed: {each}" for each in left_out.unknown_code(new)]
    print(f"# {finder.find(stack).name}", *map(hide_credentials, pins), *unknown, sep="\n")


def clean() -> None:
    """Remove the installed stacks, their downloads and the logs. Results stay."""
    from distbench.stacks import install
    from distbench.system.cache import cache_dir

    print(f"Freed {install.clean() / 1e6:,.0f} MB in {cache_dir()}")
