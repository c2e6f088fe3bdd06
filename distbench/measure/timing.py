"""Times a case in a process of its own, or two cases in processes that take turns. Nothing else may run meanwhile.

A *turn* is a few steps of one process. In a *round*, each process takes several turns, which together are its *block*.
Each block gives one step time.
"""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.failures import Failure
from distbench.core.observations import Activity
from distbench.core.schema import Record, Timing
from distbench.core.strategies import PARAMETER_SERVER, parse_strategy
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.fidelity import parallel_trainings
from distbench.measure.server import StackServer
from distbench.measure.session import Session
from distbench.project.cases import Case
from distbench.project.sources import keywords_in_code, names_in_code
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import StartTiming, TimeSteps
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import exclusive_turn

# The length of a turn. The machine's speed varies within a few milliseconds, and taking turns only cancels variation
# that is slower than the turns. With turns as long as a whole block, the noise was three times as large.
TURN_SECONDS = 0.003

# The length of a block. Its step time is the mean over its turns, so that a stall every few steps counts in full.
BLOCK_SECONDS = 0.03
MOST_BLOCK_STEPS = 20

# More than ROUNDS would gain little, since a process's own bias would remain. A case with slow steps stops after
# ROUNDS_SECONDS, once it has had FEWEST_ROUNDS.
ROUNDS = 32
FEWEST_ROUNDS = 6
ROUNDS_SECONDS = 4.0

# The rounds for a process that is timed alone. More would gain nothing, as another process would differ by a quarter.
ROUNDS_ALONE = 12

# A block of a further activity is one whole call of Keras, so it gets fewer rounds.
ACTIVITY_ROUNDS = 4

# An activity is timed if the user's code has one of these names.
_SIGNS_OF_USE = {
    Activity.EVALUATE: {"evaluate", "validation_data", "validation_batches", "validation_split"},
    Activity.PREDICT: {"predict", "predict_on_batch"},
    Activity.TRAIN_ON_BATCH: {"train_on_batch"},
}


@dataclass(frozen=True)
class CaseOnStack:
    """A case on a stack, as one side of a comparison."""

    server: StackServer
    case: Case

    @property
    def on_one_device(self) -> "CaseOnStack":
        """The case's reference on the same stack."""
        return CaseOnStack(self.server, replace(self.case, strategy=parse_strategy(self.case.strategy).reference))


BothSides = tuple[CaseOnStack, CaseOnStack]
"""One case on the old stack and on the new one. Its version differs between them if their backends do."""


class TimingFailed(Exception):
    """One side's process failed while it was being timed."""

    def __init__(self, side: CaseOnStack, failure: Failure) -> None:
        self.side = side
        self.failure = failure


class _TimedProcess:
    """One side's training, which warms up and then takes steps only when it is told to."""

    def __init__(self, side: CaseOnStack, session: Session, scratch: Path) -> None:
        self.side = side
        self.blocks: list[float] = []
        self.warm_up: Timing
        self._block_steps: list[float] = []
        self._session = session
        self._job = Job(
            StartTiming(),
            side.case.file,
            side.case.workload,
            side.case.strategy,
            scratch,
            as_written=True,
            program=side.case.program,
        )

    def start(self) -> None:
        self._session.send(self._job)

    def wait(self) -> None:
        self.warm_up = self._receive()

    def take_turn(self, steps: int) -> None:
        self._session.send(replace(self._job, task=TimeSteps(steps)))
        turn = self._receive()
        self._block_steps += turn.step_seconds
        self.warm_up = replace(self.warm_up, peak_bytes=turn.peak_bytes)

    def time_activity(self, activity: Activity) -> float | None:
        self._session.send(replace(self._job, task=TimeSteps(1, activity)))
        return next(iter(self._receive().step_seconds), None)

    def end_block(self) -> None:
        self.blocks.append(statistics.fmean(self._block_steps))
        self._block_steps.clear()

    def _receive(self) -> Timing:
        reply = self._session.receive(self._job)
        if reply.failure:
            raise TimingFailed(self.side, reply.failure)
        return reply.result


def take_turns(*sides: CaseOnStack, activities: Sequence[Activity] = ()) -> list[Timing]:
    """Times each side in a new process, and returns their timings in the same order.

    The processes alternate, a few steps at a time, and which of them goes first changes with every turn. They
    then take turns at the further `activities`. Raises `TimingFailed` if either fails.
    """
    with exclusive_turn(), contextlib.ExitStack() as cleanup:
        cleanup.callback(sides[0].case.require_unchanged)
        processes = []
        for side in sides:
            scratch = cleanup.enter_context(scratch_folder()) / "timing"
            scratch.mkdir()
            processes.append(
                _TimedProcess(side, cleanup.enter_context(side.server.session(side.case.strategy)), scratch)
            )
        # Tracing uses one core, so the sides warm up at the same time if there is a core for each of their workers.
        start_together = parallel_trainings() >= sum(parse_strategy(side.case.strategy).workers for side in sides)
        for group in [processes] if start_together and not sides[0].case.may_write else [[each] for each in processes]:
            for each in group:
                each.start()
            for each in group:
                each.wait()
        _run_rounds(processes)
        further = [(activity, blocks) for activity in activities if (blocks := _time_activity(processes, activity))]
        return [
            replace(
                each.warm_up,
                step_seconds=tuple(each.blocks),
                activities=tuple((name, own[each]) for name, own in further),
            )
            for each in processes
        ]


def _time_activity(processes: list[_TimedProcess], activity: Activity) -> dict[_TimedProcess, tuple[float, ...]]:
    """The blocks of each process, after one that warms it up. It is empty unless all can do the activity."""
    blocks: dict[_TimedProcess, list[float]] = {each: [] for each in processes}
    for order in itertools.islice(itertools.cycle([processes, processes[::-1]]), 1 + ACTIVITY_ROUNDS):
        for each in order:
            if not (seconds := each.time_activity(activity)):
                return {}
            blocks[each].append(seconds)
    return {process: tuple(seconds[1:]) for process, seconds in blocks.items()}


def activities_of(case: Case) -> tuple[Activity, ...]:
    """What a user's own case does besides its steps. Workers could not agree on when to end a measurement."""
    strategy = parse_strategy(case.strategy)
    if not case.own_file or strategy.workers > 1 or strategy.kind == PARAMETER_SERVER:
        return ()
    if not strategy.is_reference:  # a strategy takes long to start each call, and mostly changes how input arrives
        return Activity.REAL_INPUT, Activity.COMPUTE
    if case.program and case.program.model:
        return Activity.PREDICT, Activity.EVALUATE
    names = names_in_code(case.file) | keywords_in_code(case.file)
    used = (activity for activity, signs in _SIGNS_OF_USE.items() if names & signs)
    return Activity.REAL_INPUT, Activity.COMPUTE, Activity.EPOCH_GAP, *used


def _run_rounds(processes: list[_TimedProcess]) -> None:
    slowest, is_alone = max(min(each.warm_up.step_seconds) for each in processes), len(processes) == 1
    steps_per_block = min(max(round(BLOCK_SECONDS / slowest), 1), MOST_BLOCK_STEPS)
    steps_per_turn = steps_per_block if is_alone else min(max(round(TURN_SECONDS / slowest), 1), steps_per_block)
    orders = itertools.cycle([processes, processes[::-1]])
    deadline = time.monotonic() + ROUNDS_SECONDS
    for done in range(ROUNDS_ALONE if is_alone else ROUNDS):
        if done >= FEWEST_ROUNDS and done % 2 == 0 and time.monotonic() > deadline:
            break
        for order in itertools.islice(orders, steps_per_block // steps_per_turn):
            for each in order:
                each.take_turn(steps_per_turn)
        for each in processes:
            each.end_block()


def is_timed(strategy: str) -> bool:
    """A law is never timed, since it trains in a way that the user does not."""
    return not parse_strategy(strategy).law


def lacks_timing(record: Record) -> bool:
    """Whether the case trained without a failure and is still to be timed."""
    return is_timed(record.strategy) and not (record.timing or record.failure)


def lacks_reference_timing(record: Record) -> bool:
    """Whether the record still needs the timing of its reference."""
    needless = record.failure or record.reference_failure or parse_strategy(record.strategy).is_reference
    return is_timed(record.strategy) and not (needless or record.reference_timing)


def with_timings(record: Record, side: CaseOnStack, stored: Callable[[Case], Record | None]) -> Record:
    """Returns the record with its missing timings, each measured alone, or with the failure that prevented one.

    `stored` looks up a case's record. If the reference's own case has a timing there, it is reused.
    """
    if lacks_timing(record):
        reply, crash = _time_alone_with_repeats(side)
        if reply.failure:
            return replace(record, failure=reply.failure)
        record = replace(record, timing=reply.result, rare_crash=record.rare_crash or crash)
    if not lacks_reference_timing(record):
        return record
    if (known := stored(side.on_one_device.case)) and known.timing:
        return replace(record, reference_timing=known.timing)
    reply, crash = _time_alone_with_repeats(side.on_one_device)
    if reply.failure:
        return replace(record, reference_failure=reply.failure)
    return replace(record, reference_timing=reply.result, rare_crash=record.rare_crash or crash)


def time_alone(side: CaseOnStack) -> Reply[Timing]:
    """Times one side with no other to take turns with. A failure is returned in the reply."""
    try:
        return Reply(take_turns(side)[0])
    except TimingFailed as failed:
        return Reply(failure=failed.failure)


def _time_alone_with_repeats(side: CaseOnStack) -> tuple[Reply[Timing], Failure | None]:
    """Like `time_alone`, but repeats it after a native crash. Also returns that crash, if it did not come back."""
    return repeat_after_native_crash(time_alone(side), lambda: time_alone(side))
