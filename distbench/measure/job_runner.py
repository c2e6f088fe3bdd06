"""Runs single jobs of one workload on one stack, and shares the reference's sessions and results among its cases."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.core.executed_code import ExecutedCode
from distbench.core.failures import Failure
from distbench.core.schema import Devices
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.suspects import Suspect
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.reference_setup import ReferenceSetup
from distbench.measure.server import StackServer
from distbench.measure.session import Session
from distbench.project.cases import Case
from distbench.runtime.protocol import DATA_FILE, Job, Reply
from distbench.runtime.tasks import Result, Task
from distbench.system.machine import expects_gpu, is_short_of_memory
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import shared_turn


@dataclass(frozen=True)
class Alteration:
    """How a workload is to be trained other than as it is written."""

    switched_off: tuple[Suspect, ...] = ()
    data: Path | None = None
    """A file from `DrawData`, to train on in place of the data that this stack reads."""
    parts: tuple[str, ...] | None = None
    """The only ones of the workload's parts to train."""
    only_replayed: bool = False
    """Whether to leave out the training on the real input, and the watching of memory."""
    first_look: bool = False
    """Whether to run only the whole trainings, without twins or restarts. Such a record can be compared, not judged."""
    brief: bool = False
    """Whether a first look takes only a few batches of the data, and notes the graphs that it traces."""


UNALTERED = Alteration()


class JobFailed(Exception):
    def __init__(self, failure: Failure, *, on_one_device: bool) -> None:
        self.failure = failure
        self.on_one_device = on_one_device


class JobRunner:
    def __init__(self, server: StackServer, case: Case, alteration: Alteration = UNALTERED) -> None:
        self._server, self._case, self._alteration = server, case, alteration
        self._cleanup = contextlib.ExitStack()
        self._scratch = self._cleanup.enter_context(scratch_folder())
        if alteration.data:
            (self._scratch / DATA_FILE).symlink_to(alteration.data)
        self._shared_replies: dict[tuple[Task[Any], ReferenceSetup, bool], Reply[Any]] = {}
        self._sessions: dict[tuple[ReferenceSetup, bool], Session] = {}
        self.begin(SINGLE)

    def close(self) -> None:
        self._end_sessions()
        self._cleanup.close()

    def begin(self, strategy: str) -> None:
        """Starts on the case with this strategy. The public attributes then gather what its jobs report."""
        self._strategy = strategy
        self.executed: list[ExecutedCode | None] = []
        self.graphs: set[str] = set()
        self.devices: Devices | None = None
        self.rare_crash: Failure | None = None

    @property
    def replicas(self) -> int:
        return len(self.devices.names) if self.devices else 1

    def ask(self, task: Task[Result]) -> Reply[Result]:
        """Runs a task on one device that belongs to no record."""
        with shared_turn():
            return self._server.run(self._job(task, SINGLE, ReferenceSetup(SINGLE)))

    def ask_in_turn(self, *asked: Task[Any]) -> list[Reply[Any]]:
        """Like `ask`, for tasks that share a process and are compared with another stack's. A failure ends them."""
        replies: list[Reply[Any]] = []
        with shared_turn(), self._server.session() as session:
            for task in asked:
                if not (replies and replies[-1].failure):
                    replies.append(session.run(self._job(task, SINGLE, ReferenceSetup(SINGLE, for_other_stacks=True))))
        return replies

    def _job(self, task: Task[Result], strategy: str, setup: ReferenceSetup, **options: Any) -> Job[Result]:
        scratch = self._scratch / "-".join(map(str, vars(setup).values()))
        scratch.mkdir(exist_ok=True)
        options = {name: value for name, value in vars(setup).items() if name != "strategy"} | options
        options |= {name: getattr(self._alteration, name) for name in ("switched_off", "parts", "first_look", "brief")}
        return Job(task, self._case.file, self._case.workload, strategy, scratch, program=self._case.program, **options)

    def alone(self, task: Task[Result], strategy: str, setup: ReferenceSetup, **options: Any) -> Reply[Result]:
        """Runs a task under any strategy, in a new session."""
        return self._run(self._server.run, self._job(task, strategy, setup, **options))

    def on_one_device(self, task: Task[Result], setup: ReferenceSetup, *, as_written: bool = False) -> Reply[Result]:
        """Runs a task in the reference's session.

        The session stays open, so that its traced model is reused, unless it would hold a GPU or memory is short.
        """
        key = setup, as_written

        def in_session(job: Job[Result]) -> Reply[Result]:
            if key not in self._sessions or self._sessions[key].closed:
                self._sessions[key] = self._server.session()
            return self._sessions[key].run(job)

        reply = self._run(in_session, self._job(task, setup.strategy, setup, as_written=as_written))
        if expects_gpu() or is_short_of_memory():
            self._end_sessions()
        return reply

    def _run(self, run: Callable[[Job[Result]], Reply[Result]], job: Job[Result]) -> Reply[Result]:
        reply, rare_crash = repeat_after_native_crash(run(job), lambda: run(job))
        self._note_code(reply)
        if rare_crash:
            self.rare_crash = rare_crash
        return reply

    def _note_code(self, reply: Reply[Any]) -> None:
        self.executed.append(reply.executed)
        self.graphs.update(reply.graphs)

    def _end_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def shared_reference(self, task: Task[Result], setup: ReferenceSetup, *, as_written: bool = False) -> Result:
        """Runs a task on one device the first time that a case needs it. Later cases get the same result or failure."""
        key = task, setup, as_written
        if key not in self._shared_replies:
            self._shared_replies[key] = self.on_one_device(task, setup, as_written=as_written)
        reply: Reply[Result] = self._shared_replies[key]
        self._note_code(reply)
        return self.result_of(reply, setup.strategy)

    def under_strategy(self, task: Task[Result], setup: ReferenceSetup, **options: Any) -> Result:
        """Runs a task under the strategy of the current case, in a new session."""
        return self.result_of(self.alone(task, self._strategy, setup, **options), self._strategy)

    def result_of(self, reply: Reply[Result], strategy: str) -> Result:
        """Returns the reply's result or raises `JobFailed`.

        Records the devices if the job had the case's own strategy.
        """
        is_own_strategy = parse_strategy(strategy) == parse_strategy(self._strategy)
        if is_own_strategy and reply.devices:
            self.devices = reply.devices
        if reply.failure:
            raise JobFailed(reply.failure, on_one_device=not is_own_strategy)
        return reply.result
