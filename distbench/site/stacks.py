"""Writes a page for each stack, with its faults, verdicts, packages, devices and dates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from distbench.asv.files import MACHINE_FILE, read_asv
from distbench.core.errors import RecordError
from distbench.core.schema import StackInfo
from distbench.judge.faults.listing import FaultList
from distbench.judge.history import Cell
from distbench.judge.outcome import Outcome
from distbench.judge.table import StackResults, VerdictTable
from distbench.site.addresses import stack_page
from distbench.site.pages import Pages
from distbench.site.side_by_side import SideBySide
from distbench.stacks.catalogue import Catalogue


def write_stacks(
    pages: Pages,
    table: VerdictTable,
    faults: FaultList,
    measured: Sequence[StackResults],
    results: Path,
    compared: list[SideBySide],
) -> None:
    released = {stack.name: stack.date[:10] for stack in Catalogue().all() if not stack.source}
    hardware = {machine: _hardware(results / machine / MACHINE_FILE) for machine in table.machines}
    by_stack: dict[str, dict[str, StackResults]] = {}
    for each in measured:
        by_stack.setdefault(each.outcomes[0].stack, {})[each.machine] = each
    case_row, filter_bar = pages.part("case_row"), pages.part("filter_bar")(("strategy", "workload", "machine"))
    for history in table.histories:
        stacks, lacking = history.stacks, table.lacking[history.backend]
        for before, stack, after in zip([None, *stacks], stacks, [*stacks[1:], None], strict=False):
            cells = [row[stack] for row in history.cases.values() if stack in row]
            cells.sort(key=lambda cell: (not cell.judgement.faults, not cell.judgement.findings))
            outcomes, on = [each for cell in cells for each in cell.outcomes], by_stack[stack]
            ids = faults.in_cells(cells)
            unmeasured = sum(stack not in row for case, row in history.cases.items() if case not in lacking)
            dates = sorted(each.measured_at[:10] for each in outcomes)
            pages.write(
                stack_page(None, stack),
                "stack.html",
                stack=stack,
                track=history.track,
                before=before,
                after=after,
                released=released.get(stack),
                measured=" to ".join(dict.fromkeys([dates[0], dates[-1]])),
                machines={machine: hardware[machine] for machine in on},
                faults=[each for each in faults.entries if each.id in ids],
                likely=[
                    each
                    for each in faults.entries
                    if unmeasured and each.id not in ids and not each.is_change and each.holds(stack)
                ],
                filter_bar=filter_bar,
                rows=Markup().join(
                    case_row(*row) for cell in cells if cell.outcome.case not in lacking for row in _rows(cell, on)
                ),
                elsewhere=[cell.outcome for cell in cells if cell.outcome.case in lacking],
                compared=[each for each in compared if stack in each.stacks],
                unmeasured=unmeasured,
                installs=_installs(outcomes, on),
            )


def _rows(cell: Cell, on: dict[str, StackResults]) -> Iterator[tuple[str, str, tuple[str, ...], str, str]]:
    """The arguments of the `case_row` macro. Machines that give the same verdict share a row."""
    by_verdict: dict[str, list[Outcome]] = {}
    for each in cell.outcomes:
        by_verdict.setdefault(each.judgement.verdict, []).append(each)
    changed = cell.changed and f"since {cell.changed_since}, {cell.changed}"
    outdated = "an older version of the workload or of distbench" if cell.outdated else ""
    for verdict, (first, *others) in by_verdict.items():
        _, devices = on[first.machine].setups[first.case, first.version]
        carried = str(first.carried or "")
        notes = "; ".join(filter(None, [first.judgement.cause, changed, outdated, cell.disagreement, carried]))
        yield first.case, verdict, tuple(each.machine for each in (first, *others)), devices, notes


def _installs(outcomes: list[Outcome], on: dict[str, StackResults]) -> list[tuple[StackInfo, list[str], str]]:
    """Each distinct installation that these outcomes come from, with its cases and its pinned packages."""
    used: dict[tuple[str, int], list[str]] = {}
    for each in outcomes:
        used.setdefault((each.machine, on[each.machine].setups[each.case, each.version][0]), []).append(each.case)
    found: dict[tuple[str, str], tuple[StackInfo, list[str], str]] = {}
    for (machine, install), cases in used.items():
        info = on[machine].installs[install]
        pins = "\n".join(map("==".join, info.packages.items()))
        found.setdefault((info.python, pins), (info, [], pins))[1].extend(cases)
    return list(found.values())


def _hardware(file: Path) -> str:
    """A line on the hardware, from asv's machine.json. The user may have edited that file or left it out."""
    try:
        facts = read_asv(file) or {}
    except RecordError:
        return ""
    cores = facts.get("num_cpu") and f"{facts['num_cpu']} cores"
    return ", ".join(str(each) for each in (facts.get("cpu"), cores, facts.get("os")) if each)
