"""Times a case in a process of its own, or two that take turns. Nothing else may run meanwhile."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.failures import Failure
from distbench.core.schema import Record, Timing
from distbench.core.strategies import parse_strategy
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.fidelity import lanes
from distbench.measure.server import StackServer
from distbench.measure.session import Session
from distbench.project.cases import Case
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import StartTiming, TimeSteps
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import alone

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
    server: StackServer
    case: Case

    @property
    def on_one_device(self) -> "Side":
        return Side(self.server, replace(self.case, strategy=parse_strategy(self.case.strategy).reference))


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
        self._job = Job(StartTiming(), side.case.file, side.case.workload, side.case.strategy, scratch, as_written=True)

    def start(self) -> None:
        self._session.send(self._job)

    def wait(self) -> None:
        self.warm = self._receive()

    def take_turn(self, steps: int) -> None:
        self._session.send(replace(self._job, task=TimeSteps(steps)))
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
        return reply.result


def take_turns(*sides: Side) -> list[Timing]:
    """Each in a new process, a few steps at a time. Which of them goes first changes with every turn."""
    with alone(), contextlib.ExitStack() as ending:
        ending.callback(sides[0].case.require_unchanged)
        processes = []
        for side in sides:
            scratch = ending.enter_context(scratch_folder()) / "timing"
            scratch.mkdir()
            processes.append(_Process(side, ending.enter_context(side.server.session(side.case.strategy)), scratch))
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
    if lacks_timing(record):
        reply, crash = _time_alone_despite_chance(side)
        if reply.failure:
            return replace(record, failure=reply.failure)
        record = replace(record, timing=reply.result, rare_crash=record.rare_crash or crash)
    if not lacks_reference_timing(record):
        return record
    if (known := stored(side.on_one_device.case)) and known.timing:
        return replace(record, reference_timing=known.timing)
    reply, crash = _time_alone_despite_chance(side.on_one_device)
    if reply.failure:
        return replace(record, reference_failure=reply.failure)
    return replace(record, reference_timing=reply.result, rare_crash=record.rare_crash or crash)


def time_alone(side: Side) -> Reply[Timing]:
    try:
        return Reply(take_turns(side)[0])
    except TimingFailed as failed:
        return Reply(failure=failed.failure)


def _time_alone_despite_chance(side: Side) -> tuple[Reply[Timing], Failure | None]:
    return repeat_after_native_crash(time_alone(side), lambda: time_alone(side))
