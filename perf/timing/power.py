"""Measures how often paired timing and `asv compare` each detect a planted slowdown.

The trials run first on a quiet machine, and then beside a process that keeps one core busy.
"""

import contextlib
import io
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from asv.commands.compare import Compare
from asv_runner.statistics import compute_stats

from distbench.judge import thresholds as t
from distbench.judge.speed import SpeedChange, unpaired
from distbench.measure import TIMING_SECONDS
from distbench.measure.pairing import SpeedComparison, sample
from distbench.measure.server import StackServer
from distbench.measure.timing import CaseOnStack
from distbench.project.cases import Case

from .common import server, target

STACK = "keras-3.15.1"
WORKLOAD = Path(__file__).resolve().with_name("slowed.py")

# Each planted slowdown, with the fraction of the trials in which it must be found. A slowdown of 0 must raise no alarm.
PLANTED = {0.0: 0.0, 0.05: 0.80, 0.10: 0.95}

# The values of `asv compare --factor`: its default, and one that is low enough to detect a slowdown of 5%.
ASV_FACTORS = (1.1, 1.025)


def run(trials: int, strategy: str) -> list[bool]:
    met, case = [], Case(WORKLOAD, "Slowed", strategy, "")
    with contextlib.ExitStack() as servers:
        old = servers.enter_context(_start_slowed_server(0.0))
        new = {share: servers.enter_context(_start_slowed_server(share)) for share in PLANTED}
        for machine, neighbour in (("quiet", contextlib.nullcontext()), ("busy", _busy_neighbour())):
            with neighbour:
                rounds = [
                    {share: _trial(CaseOnStack(old, case), CaseOnStack(new[share], case)) for share in PLANTED}
                    for _ in range(trials)
                ]
            met += [_report(machine, share, [each[share] for each in rounds]) for share in PLANTED]
    return met


def _start_slowed_server(share: float) -> StackServer:
    """Starts a stack server whose workload is slowed down by the fraction `share`."""
    with mock.patch.dict(os.environ, PLANTED_SLOWDOWN=str(share)):
        started = server(STACK)
        started.start()
    return started


@contextlib.contextmanager
def _busy_neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _trial(old: CaseOnStack, new: CaseOnStack) -> SpeedComparison:
    """Times one pair of sides in the way that `distbench check` times a user's only case."""
    comparison = SpeedComparison(old, new, unpaired(1.0, 1.0), least_pairs=t.FEWEST_PAIRS)
    sample([comparison], TIMING_SECONDS, mock.Mock(), lambda _: None)
    if comparison.failed:
        sys.exit(f"the workload failed: {comparison.failed.failure.reason}")
    print(f"  {comparison.speed}", file=sys.stderr)
    return comparison


def _asv_compare(comparison: SpeedComparison, factor: float) -> tuple[bool, bool]:
    """Returns whether `asv compare` calls the new side worse, and whether it calls it better.

    asv runs one process after another, not both in turns. So it gets the old side's blocks from every other pair, and
    the new side's from the pairs in between.
    """

    def results(side: int) -> list[tuple[Any, ...]]:
        samples = [block for pair in comparison.pairs[side::2] for block in pair[side].step_seconds]
        value, stats = compute_stats(samples, 1)
        return [("time_step", [], [value], [stats], [samples], "0", "machine", "stack")]

    with mock.patch("asv.commands.compare.Benchmarks.load", return_value={}), contextlib.redirect_stdout(io.StringIO()):
        worse, better = Compare.print_table(None, "old", "new", factor, False, results(0), results(1))
    return worse, better


def _report(machine: str, share: float, comparisons: list[SpeedComparison]) -> bool:
    """Prints how often each method raised an alarm for one planted slowdown, and returns whether the target is met."""
    speeds = [comparison.speed for comparison in comparisons]
    alarms = sum(speed.change is SpeedChange.SLOWER if share else speed.changed for speed in speeds)

    def asv_alarms(factor: float) -> int:
        answers = (_asv_compare(each, factor) for each in comparisons)
        return sum(worse or (better and not share) for worse, better in answers)

    asv_counts = [f"{asv_alarms(factor)} at factor {factor}" for factor in ASV_FACTORS]
    what = f"{share:.0%} slower: found" if share else "same stack: alarms"
    undecided = sum(speed.change is SpeedChange.UNDECIDED for speed in speeds)
    text = (
        f"{machine}, {what} {alarms} of {len(comparisons)} ({undecided} undecided; median ratio "
        f"{statistics.median(speed.ratio for speed in speeds):.3f}; "
        f"{statistics.fmean(speed.pairs for speed in speeds):.1f} pairs); asv compare {', '.join(asv_counts)}"
    )
    return target(text, alarms >= PLANTED[share] * len(comparisons) if share else alarms == 0)
