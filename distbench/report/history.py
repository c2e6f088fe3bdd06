"""The case by version table of `distbench show`."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from distbench.core.findings import Verdict
from distbench.core.stack_names import label, order
from distbench.core.wording import listing
from distbench.judge.faster import faster_but_wrong
from distbench.judge.faults.listing import FaultList
from distbench.judge.faults.model import Fault
from distbench.judge.history import Cell, History, histories
from distbench.judge.outcome import Outcome
from distbench.judge.speed_history import speed_history
from distbench.judge.table import VerdictTable
from distbench.report.check import carried_json, judgement_json, speed_json, timing_json
from distbench.report.choices import Value
from distbench.report.faults import fault_json, fault_lines

_TITLES = {
    Value.VERDICT: "verdicts against one device",
    Value.THROUGHPUT: "examples a second (trust only the changes below the table, which were timed in pairs)",
    Value.SCALING: "speed over one device's (logical CPU devices show the framework's overhead, not hardware scaling)",
    Value.FIRST_STEP: "seconds to the end of the first step, with tracing and compiling",
    Value.MEMORY: "peak resident memory, in MB",
    Value.ACCURACY: "accuracy of the trained weights, evaluated on one device",
    Value.LOSS: "loss of the trained weights, evaluated on one device",
}
_MARKS = {
    "-": "not measured",
    "~": "one-device results changed since the previous stack",
    "*": "measured with an older version of the workload or of distbench",
    "!": "the machines disagree, and the worst verdict is shown",
    "=": "carried from another stack, and not measured here in full",
}
_TIMED_VALUES = (Value.THROUGHPUT, Value.SCALING, Value.FIRST_STEP, Value.MEMORY)


@dataclass(frozen=True)
class Shown:
    """The part of the table that the user selected. Its faults come from the whole table, so they keep their ids."""

    histories: list[History]
    table: VerdictTable
    faults: FaultList

    @classmethod
    def of(cls, outcomes: list[Outcome], table: VerdictTable, faults: FaultList) -> "Shown":
        return cls(histories(outcomes), table, faults)

    @property
    def entries(self) -> list[Fault]:
        """The faults that show in the selected cells, and the changes on one device among them."""
        cells = [cell for history in self.histories for row in history.cases.values() for cell in row.values()]
        ids = self.faults.in_cells(cells)
        changed = [cell.outcome for cell in cells if cell.changed]
        return [
            fault
            for fault in self.faults.entries
            if fault.id in ids
            or (fault.is_change and any(each.case in fault.cases and fault.holds(each.stack) for each in changed))
        ]


def verdict_style(verdict: Verdict) -> str:
    """The Rich style in which the terminal shows a verdict."""
    return "bold red" if verdict.is_fault else "green" if verdict is Verdict.OK else "yellow"


def _number(outcome: Outcome, value: Value) -> str | None:
    """The chosen figure of an outcome as text, or None if it was not measured or the table shows verdicts."""
    scores = outcome.scores
    number, form = {
        Value.THROUGHPUT: (outcome.throughput, ",.0f"),
        Value.SCALING: (outcome.scaling, ".2f"),
        Value.FIRST_STEP: (scores.first_step_seconds, ".1f"),
        Value.MEMORY: (scores.peak_bytes / 1e6, ",.0f"),
        Value.ACCURACY: (scores.accuracy, ".3f"),
        Value.LOSS: (scores.loss, ".3f"),
    }.get(value, (math.nan, ""))
    return None if math.isnan(number) else format(number, form)


def _cell_text(cell: Cell | None, value: Value, timed_on: str) -> Text:
    """A row takes all its timings from the machine `timed_on`, since those of two machines cannot be compared."""
    if cell is None:
        return Text("-", "dim")
    text = str(cell.judgement.verdict)
    outcome = cell.on(timed_on) if value in _TIMED_VALUES else cell.outcome
    if outcome and (number := _number(outcome, value)):
        text = number
    elif value is not Value.VERDICT and not cell.judgement.findings:
        text = "n/a"
    if cell.changed:
        text += "~"
    if cell.outdated:
        text += "*"
    if cell.disagreement:
        text += "!"
    if cell.outcome.carried:
        text += "="
    return Text(text, verdict_style(cell.judgement.verdict))


def _tables(history: History, value: Value, width: int) -> Iterator[Table]:
    """Splits the stacks over as many tables as it takes to fit `width`, because a cut-off verdict would mislead."""
    name_width = max(map(len, history.cases))
    timed_on = {case: next(iter(history.lines[case])) for case in history.cases}
    used = 0
    pages: list[list[list[Text]]] = []
    for stack in history.stacks:
        column = [Text(label(stack, history.track))]
        column += [_cell_text(cells.get(stack), value, timed_on[case]) for case, cells in history.cases.items()]
        needed = max(map(len, column)) + 2
        if not pages or used + needed > width:
            pages.append([])
            used = name_width
        pages[-1].append(column)
        used += needed
    for columns in pages:
        table = Table("case", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for column in columns:
            table.add_column(column[0], no_wrap=True)
        for row, case in enumerate(history.cases, 1):
            table.add_row(Text(case), *(column[row] for column in columns))
        yield table


def _causes(history: History) -> Iterator[RenderableType]:
    """Yields the causes under the table: once for each run of stacks on which a case has the same kinds of finding.

    A change in one-device results is listed once for each workload and stack.
    """
    reported_changes: set[tuple[str, str]] = set()
    for case, cells in history.cases.items():

        def kinds(stack: str, cells: dict[str, Cell] = cells) -> list[tuple[str, str]]:
            return [(finding.kind, finding.trigger) for finding in cells[stack].judgement.findings]

        for found, group in itertools.groupby(cells, kinds):
            if found:
                first, *rest = group
                judgement = cells[first].judgement
                where = f"{first} to {rest[-1]} (figures from the first)" if rest else first
                yield Text.assemble((case, "bold"), f" on {where}")
                for each in judgement.findings:
                    name = each.verdict if each.kind.value == each.verdict.value else f"{each.verdict} ({each.kind})"
                    yield Padding.indent(Text.assemble((f"{name}: ", verdict_style(each.verdict)), each.cause), 2)
        for stack, cell in cells.items():
            if cell.disagreement:
                yield Text.assemble((case, "bold"), f" on {stack}: {cell.disagreement}")
            if cell.changed and (cell.outcome.workload, stack) not in reported_changes:
                reported_changes.add((cell.outcome.workload, stack))
                yield Text.assemble((cell.outcome.workload, "bold"), f" on {stack}")
                yield Padding.indent(Text.assemble(("changed: ", "yellow"), cell.changed), 2)


def _origins(history: History) -> Iterator[RenderableType]:
    """Yields where the carried results were measured: once for each run of stacks that have them from the same ones."""

    def measured_on(stack: str) -> list[str]:
        carried = (row[stack].outcome.carried for row in history.cases.values() if stack in row)
        return sorted({each.measured_on for each in carried if each}, key=order)

    for origins, group in itertools.groupby(history.stacks, measured_on):
        if origins:
            first, *rest = group
            where = f"{first} to {rest[-1]}" if rest else first
            yield Text(f"  {where}: carried from {listing(origins)}", "dim")


def _speed_changes(history: History, table: VerdictTable) -> Iterator[RenderableType]:
    """Yields the confirmed changes in speed, and the cases that are confirmed to be faster but wrong."""
    for case in history.cases:
        for machine, line in history.lines[case].items():
            for pace in speed_history(line, table.speeds[machine]):
                lines = [Text.assemble(("speed: ", "yellow"), each.text) for each in pace.shifts]
                if (found := faster_but_wrong(pace.outcome, pace.rivals)) and found.confirmed:
                    text = f"{1 / found.speed.ratio:.2f}x faster than {found.than}"
                    lines.append(Text.assemble(("faster but wrong: ", "bold red"), text))
                if lines:
                    where = f", timed on {machine}" if table.machines[1:] else ""
                    yield Text.assemble((case, "bold"), f" on {pace.outcome.stack}{where}")
                    yield from (Padding.indent(line, 2) for line in lines)


def _track(history: History, table: VerdictTable, value: Value, width: int) -> Iterator[RenderableType]:
    """Yields all that is printed for one track: its tables, their legend, the causes and the changes in speed."""
    yield Text(f"{history.track}: {_TITLES[value]}", "bold")
    for part in _tables(history, value, width):
        yield part
        yield Text()
    cells = [row.get(stack) for row in history.cases.values() for stack in history.stacks]
    used = [
        None in cells,
        any(each and each.changed for each in cells),
        any(each and each.outdated for each in cells),
        any(each and each.disagreement for each in cells),
        any(each and each.outcome.carried for each in cells),
    ]
    for mark, meaning in itertools.compress(_MARKS.items(), used):
        yield Text(f"{mark} {meaning}", "dim")
    yield from _origins(history)
    for stack in history.stacks:
        if commit := table.commits.get(stack):
            yield Text(f"{stack}, of {commit.date[:10]}: {commit}", "dim")
    yield from _causes(history)
    yield from _speed_changes(history, table)


def render(shown: Shown, value: Value, width: int) -> Iterator[RenderableType]:
    """Yields each track, and then the faults that explain their findings."""
    for history in shown.histories:
        yield from _track(history, shown.table, value, width)
        yield Text()
    if entries := shown.entries:
        yield Text("Faults, and changes on one device", "bold")
        yield from (Text(line) for each in entries for line in fault_lines(each, width))
    if others := shown.table.machines[1:]:
        names = f"{', '.join(shown.table.machines[:-1])} and {others[-1]}"
        yield Text(f"\nThese are the results of {names}; --machine narrows them to one.", "dim")


def as_json(shown: Shown) -> str:
    against: dict[tuple[str, str, str, str], dict[str, object]] = {}
    for machine, speeds in shown.table.speeds.items():
        for (case, version, old, new), speed in speeds.items():
            against.setdefault((machine, case, version, new), {})[old] = speed_json(speed)
    rows = []
    for history in shown.histories:
        for case, cells in history.cases.items():
            machine = next(iter(history.lines[case]))
            for stack, cell in cells.items():
                commit, timed = shown.table.commits.get(stack), cell.on(machine)
                rows.append(
                    {
                        "case": case,
                        "stack": stack,
                        "commit": asdict(commit) if commit else None,
                        **judgement_json(cell.judgement),
                        "reference_change": cell.changed,
                        "outdated": cell.outdated,
                        "carried": carried_json(cell.outcome),
                        "timing": timed and timing_json(timed),
                        "speed_against": against.get((machine, case, cell.outcome.version, stack), {}),
                        "timed_on": machine if timed and timed.timed else None,
                        "machines": {each.machine: each.judgement.verdict for each in cell.outcomes},
                        "known_faults": shown.faults.in_cells([cell]),
                    }
                )
    return json.dumps({"results": rows, "faults": [fault_json(each) for each in shown.entries]}, indent=2)
