"""`distbench explore`, which searches one stack for faults that take several features at once."""

import itertools
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distbench.cli import options
from distbench.core.errors import DistbenchError
from distbench.report.choices import ShowFormat

if TYPE_CHECKING:
    from distbench.diagnose.explore.outcomes import Find
    from distbench.measure.progress import Progress
    from distbench.measure.server_pool import ServerPool
    from distbench.stacks.finder import Finder

SUMMARY = "summary.json"
_MOST_MINUTES = 525_600  # a year


def explore(
    stack: Annotated[str, typer.Argument(metavar="STACK", help="The stack to search, such as keras==3.16.0.")],
    minutes: Annotated[float, typer.Option(metavar="N", help="How long to search, once the stack is installed.")] = 10,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same candidates.")] = 0,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An empty or new folder. Default: explore-STACK-SEED.")
    ] = None,
    format: Annotated[ShowFormat, typer.Option(help="The report's format.")] = ShowFormat.TEXT,
    repo: options.Repo = None,
) -> None:
    """Search combinations of features, strategies and laws for faults. Exits 1 if it finds a new one."""
    from distbench.asv.project import find_project
    from distbench.cli.progress import measuring
    from distbench.diagnose.explore.api import features_of
    from distbench.diagnose.explore.explorer import Explorer
    from distbench.diagnose.explore.known import KnownFailures
    from distbench.diagnose.explore.outcomes import Exploration, Status
    from distbench.diagnose.explore.time_limit import time_limit
    from distbench.diagnose.explore.trials import Trials
    from distbench.measure.server_pool import ServerPool
    from distbench.report import explore as report
    from distbench.store.shipped import shipped_summary
    from distbench.system.files import write_atomically
    from distbench.system.scratch import scratch_folder
    from distbench.system.text import safe_for_logs

    if not 0 < minutes <= _MOST_MINUTES:
        raise DistbenchError(f"--minutes must be above 0 and at most {_MOST_MINUTES:,}, not {minutes:g}")
    finder = find_project().finder(repo)
    name = finder.find(finder.qualified(stack)).name
    folder = output or Path(re.sub(r"[^\w.+-]+", "-", f"explore-{name}-{seed}"))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DistbenchError(f"{folder} is there already; remove it, or give another --output")
    exploration = Exploration(name, seed, folder)
    with measuring() as (log, progress), scratch_folder() as scratch, ServerPool(finder, (), log, progress) as servers:
        server = servers.get(name)
        known = KnownFailures(shipped_summary().faults, server.info)
        explorer = Explorer(exploration, features_of(server), Trials(servers, scratch, exploration), known, progress)
        began = time.monotonic()

        def save() -> None:
            exploration.seconds = time.monotonic() - began
            write_atomically(folder / SUMMARY, report.as_json(exploration) + "\n")

        try:
            with time_limit(60 * minutes):
                for number in itertools.count(1):
                    save()
                    for find in explorer.try_candidate(number):
                        progress.say(f"    {find.status}: {report.describe(find)}")
                        save()
                        if find.status is Status.NEW:
                            _write_repro(find, name, finder, servers, progress)
        except KeyboardInterrupt:
            exploration.interrupted = True
        finally:
            explorer.write_unfinished()
            save()
    print(report.as_json(exploration) if format is ShowFormat.JSON else safe_for_logs(report.as_text(exploration)))
    if not (exploration.candidates or exploration.interrupted):
        raise DistbenchError("the time was up before the first candidate was measured; give more --minutes")
    raise typer.Exit(1 if exploration.having(Status.NEW) else 0)


def _write_repro(find: "Find", stack: str, finder: "Finder", servers: "ServerPool", progress: "Progress") -> None:
    """Writes beside a new fault's workload what `distbench repro --no-workarounds` would."""
    from distbench.diagnose.explore.drawing import strategy_name
    from distbench.diagnose.repro.package import REPORT, Reproducer
    from distbench.diagnose.repro.script import NoScript
    from distbench.project.cases import Case
    from distbench.report.repro import bug_report
    from distbench.system.files import write_atomically

    assert find.file
    case = Case(find.file.resolve(), find.workload, strategy_name(find.features), version="")
    folder = find.file.with_name("repro")
    try:
        reproduction = Reproducer(finder, servers, case, progress).reproduce(stack, folder, find.finding.kind)
    except NoScript as error:
        progress.say(f"    {error}")
        return
    write_atomically(folder / REPORT, bug_report(reproduction))
    find.repro, find.script_shows_fault = folder, reproduction.tried.shows_fault
