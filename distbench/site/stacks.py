"""Writes a page for each stack on each machine, with its verdicts, packages, devices and dates."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from distbench.asv.files import MACHINE_FILE, read_asv
from distbench.core.errors import RecordError
from distbench.judge.history import Cell
from distbench.site.addresses import stack_page
from distbench.site.boards import Board
from distbench.site.looks import NOT_MEASURED
from distbench.site.pages import Pages, filters
from distbench.site.records import StackResults
from distbench.stacks.catalogue import Catalogue


def write_stacks(
    pages: Pages, boards: Sequence[Board], measured: Sequence[StackResults], results: Path, catalogue: Catalogue
) -> None:
    released = {stack.name: stack.date[:10] for stack in catalogue.all() if not stack.source}
    by_name = {(each.machine, each.outcomes[0].stack): each for each in measured}
    case_row = pages.part("case_row")
    for board in boards:
        stacks = [stack for stack in board.history.stacks if (board.machine, stack) in by_name]
        hardware = _hardware(results / board.machine / MACHINE_FILE)
        choices = {name: values for name, values in filters([board]).items() if name in ("workload", "strategy")}
        for before, stack, after in zip([None, *stacks], stacks, [*stacks[1:], None], strict=False):
            stack_results = by_name[board.machine, stack]
            cells = {case: cells.get(stack) for case, cells in board.history.cases.items()}
            dates = sorted(cell.outcome.measured_at[:10] for cell in cells.values() if cell)
            pages.write(
                stack_page(board.machine, stack),
                "stack.html",
                board=board,
                stack=stack,
                before=before,
                after=after,
                released=released.get(stack),
                measured=" to ".join(dict.fromkeys([dates[0], dates[-1]])),
                hardware=hardware,
                rows=Markup().join(case_row(*_row(case, cell, stack_results)) for case, cell in cells.items()),
                installs=list(_installs(filter(None, cells.values()), stack_results)),
                filters=choices,
            )


def _row(case: str, cell: Cell | None, stack_results: StackResults) -> tuple[str, str, str, str]:
    """The arguments of the `case_row` macro: the case, its verdict, its devices and its notes."""
    if cell is None:
        return case, NOT_MEASURED, "", ""
    _, devices = stack_results.setups[case, cell.outcome.version]
    changed = cell.changed and f"since {cell.changed_since}, {cell.changed}"
    notes = cell.judgement.cause, changed, "an older version of the workload or of distbench" if cell.outdated else ""
    return case, cell.judgement.verdict, devices, "; ".join(filter(None, notes))


def _installs(cells: Iterable[Cell], stack_results: StackResults) -> Iterator[dict[str, object]]:
    """Yields each installation that these cells ran in, with its cases and its pinned packages."""
    used: dict[int, list[str]] = {}
    for cell in cells:
        install, _ = stack_results.setups[cell.outcome.case, cell.outcome.version]
        used.setdefault(install, []).append(cell.outcome.case)
    for install, cases in used.items():
        info = stack_results.installs[install]
        yield {"info": info, "cases": cases, "pins": "\n".join(map("==".join, info.packages.items()))}


def _hardware(file: Path) -> str:
    """A line on the hardware, from asv's machine.json. The user may have edited that file or left it out."""
    try:
        facts = read_asv(file) or {}
    except RecordError:
        return ""
    cores = facts.get("num_cpu") and f"{facts['num_cpu']} cores"
    return ", ".join(str(each) for each in (facts.get("cpu"), cores, facts.get("os")) if each)
