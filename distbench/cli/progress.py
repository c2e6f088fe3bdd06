"""Shows progress on stderr: a line for each case, and a bar if stderr is a terminal."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import progress
from rich.console import Console
from rich.text import Text

from distbench.core.schema import Record
from distbench.core.wording import listing
from distbench.judge.verdict import judge
from distbench.measure.server import new_log
from distbench.report.history import verdict_style
from distbench.stacks.install import cache_in_use
from distbench.system.machine import fell_back_to_cpu
from distbench.system.text import safe_for_logs


class TerminalProgress:
    """The command line's implementation of `distbench.measure.progress.Progress`."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=1,  # drawing takes time from the steps that are being timed
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("", total=None)
        self._count = self._done = 0

    def say(self, text: str) -> None:
        self._console.print(Text(safe_for_logs(text)))

    def expect(self, count: int) -> None:
        self._count = count
        self.bar.update(self._task, total=count)

    def begin(self, text: str) -> None:
        self.bar.update(self._task, description=text)

    def finish(self, record: Record) -> None:
        self._done += 1
        verdict = judge(record).verdict
        where = f"[{self._done}/{self._count}] {record.stack.name} {record.case}: "
        cpu_note = " (on the CPU, for want of enough GPUs)" if fell_back_to_cpu(record) else ""
        self._console.print(Text.assemble(where, (verdict, verdict_style(verdict)), cpu_note))
        self.bar.advance(self._task)

    def carry(self, records: Sequence[Record]) -> None:
        if records:
            self._done += len(records)
            sources = listing((each.carried.measured_on for each in records if each.carried), most=2)
            self.say(f"[{self._done}/{self._count}] {records[0].stack.name}: {len(records)} carried from {sources}")
            self.bar.advance(self._task, len(records))


@contextlib.contextmanager
def measuring() -> Iterator[tuple[Path, TerminalProgress]]:
    """Yields the log file and the progress display of a command that trains, and locks the cache against `clean`."""
    display = TerminalProgress()
    with cache_in_use(), display.bar:
        log = new_log()
        try:
            yield log, display
        finally:
            if log.exists():
                display.say(f"The framework's output is in {log}")
