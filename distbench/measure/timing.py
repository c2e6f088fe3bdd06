"""Times a case in a process of its own, or two that take turns. Nothing else may run meanwhile."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from distbench.measure.causes import REPEATS_AFTER_A_CRASH, died_natively
from distbench.measure.fidelity import lanes
from distbench.measure.scratch import scratch_folder
from distbench.measure.suite import Case
from distbench.measure.worker import Session, Worker
from distbench.records.schema import Failure, Record, Timing
from distbench.sharing import alone
from distbench.strategies import parse_strategy
from distbench.train.protocol import Job

# The machine's speed wanders within a few milliseconds, and turns cancel only what is slower than they are. Turns of
# a whole block left three times the noise.
TURN_SECONDS = 0.003

# A block is the mean of its turns, so that a stall every few steps counts in full.
BLOCK_SECONDS = 0.03
MOST_BLOCK_STEPS = 20

# More rounds would gain little on a process's own bias. Slow steps get fewer, once they have taken this long.
ROUNDS = 32
FEWEST_ROUNDS = 6
ROUNDS_SECONDS = 4.0

# Alone, a process gains nothing from more: the next would differ by a quarter.
ROUNDS_ALONE = 12


@dataclass(frozen=True)
class Side:
    worker: Worker
    case: Case

    @property
    def on_one_device(self) -> "Side":
        return Side(self.worker, replace(self.case, strategy=parse_strategy(self.case.strategy).reference))


class TimingFailed(Exception):
    def __init__(self, side: Side, failure: Failure) -> None:
        self.side = side
        self.failure = failure


class _Process:
    def __init__(self, side: Side, session: Session, scratch: Path) -> None:
        self.side = side
        self.blocks: list[float] = []
        self.warm: Timing
        self._steps: list[float] = []
        self._session = session
        self._job = Job("time", side.case.file, side.case.workload, side.case.strategy, scratch, as_written=True)

    def start(self) -> None:
        self._session.send(self._job)

    def wait(self) -> None:
        self.warm = self._receive()

    def take_turn(self, steps: int) -> None:
        self._session.send(replace(self._job, task="block", block=steps))
        turn = self._receive()
        self._steps += turn.step_seconds
        self.warm = replace(self.warm, peak_bytes=turn.peak_bytes)

    def end_block(self) -> None:
        self.blocks.append(statistics.fmean(self._steps))
        self._steps.clear()

    def _receive(self) -> Timing:
        reply = self._session.receive(self._job)
        if reply.failure:
            raise TimingFailed(self.side, reply.failure)
        return cast(Timing, reply.value)


def take_turns(*sides: Side) -> list[Timing]:
    """Each in a new process, a few steps at a time. Which of them goes first changes with every turn."""
    with alone(), contextlib.ExitStack() as ending:
        ending.callback(sides[0].case.require_unchanged)
        processes = []
        for side in sides:
            scratch = ending.enter_context(scratch_folder()) / "timing"
            scratch.mkdir()
            processes.append(_Process(side, ending.enter_context(side.worker.session(side.case.strategy)), scratch))
        # Tracing takes one core.
        together = lanes() >= sum(parse_strategy(side.case.strategy).workers for side in sides)
        for group in [processes] if together and not sides[0].case.may_write else [[each] for each in processes]:
            for each in group:
                each.start()
            for each in group:
                each.wait()
        _rounds(processes)
        return [replace(each.warm, step_seconds=tuple(each.blocks)) for each in processes]


def _rounds(processes: list[_Process]) -> None:
    slowest, only = max(min(each.warm.step_seconds) for each in processes), len(processes) == 1
    block = min(max(round(BLOCK_SECONDS / slowest), 1), MOST_BLOCK_STEPS)
    turn = block if only else min(max(round(TURN_SECONDS / slowest), 1), block)
    orders = itertools.cycle([processes, processes[::-1]])
    deadline = time.monotonic() + ROUNDS_SECONDS
    for done in range(ROUNDS_ALONE if only else ROUNDS):
        if done >= FEWEST_ROUNDS and done % 2 == 0 and time.monotonic() > deadline:
            break
        for order in itertools.islice(orders, block // turn):
            for each in order:
                each.take_turn(turn)
        for each in processes:
            each.end_block()


def lacks_timing(record: Record) -> bool:
    return not (record.timing or record.failure)


def lacks_reference_timing(record: Record) -> bool:
    needless = record.failure or record.reference_failure or parse_strategy(record.strategy).is_reference
    return not (needless or record.reference_timing)


def with_timings(record: Record, side: Side, stored: Callable[[Case], Record | None]) -> Record:
    """Times what is still missing, alone. The reference's timing is that of its own case, if that is `stored`."""
    try:
        if lacks_timing(record):
            timing, crash = _time_alone(side)
            record = replace(record, timing=timing, rare_crash=record.rare_crash or crash)
    except TimingFailed as failed:
        return replace(record, failure=failed.failure)
    if not lacks_reference_timing(record):
        return record
    known = stored(side.on_one_device.case)
    try:
        timing, crash = (known.timing, None) if known and known.timing else _time_alone(side.on_one_device)
    except TimingFailed as failed:
        return replace(record, reference_failure=failed.failure)
    return replace(record, reference_timing=timing, rare_crash=record.rare_crash or crash)


def _time_alone(side: Side) -> tuple[Timing, Failure | None]:
    """Also a native crash that did not come back."""
    try:
        return take_turns(side)[0], None
    except TimingFailed as failed:
        if not died_natively(failed.failure):
            raise
        return [take_turns(side)[0] for _ in range(REPEATS_AFTER_A_CRASH)][-1], failed.failure
