"""`distbench publish` and `distbench preview`, which build and serve the static site."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from distbench.cli import options

DEFAULT_OUTPUT = Path("public")

Output = Annotated[Path, typer.Option("--output", metavar="DIR", help="The site's folder.")]


def publish(
    output: Output = DEFAULT_OUTPUT,
    results: options.Results = None,
    asv: Annotated[bool, typer.Option(help="Also build stock asv's site, under asv/.")] = True,
) -> None:
    """Build the static site from the results folder."""
    from distbench.asv.project import find_project
    from distbench.site import build

    project = find_project(results)
    published = build.publish(project.results, output, project.asv_settings if asv else None)
    for problem in published.problems:
        print(f"distbench: {problem}", file=sys.stderr)
    print(f"Published to {output / 'index.html'} (records: {published.records:,}, faults: {published.faults:,}).")


def preview(
    output: Output = DEFAULT_OUTPUT,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8080, or else any that is free.")] = None,
) -> None:
    """Serve the published site on localhost, until Ctrl-C."""
    from distbench.site.preview import open_server

    with open_server(output, port) as server:
        print(f"Serving {output} at http://127.0.0.1:{server.server_port}/ until Ctrl-C", flush=True)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            print()
