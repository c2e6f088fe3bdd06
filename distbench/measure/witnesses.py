"""Consults the witnesses to a check's changes on one device. For a user's workload, it trains the missing ones."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from distbench.backends import backend_of, require_backend
from distbench.core.errors import StackError, WorkloadError
from distbench.core.laws import Law
from distbench.core.stack_names import on_backend
from distbench.core.strategies import parse_strategy
from distbench.judge import sides
from distbench.judge.backends import BACKEND_TITLES, keras_stack
from distbench.judge.faults.matching import release_of
from distbench.judge.faults.model import Fault
from distbench.judge.outcome import Outcome, outcome
from distbench.judge.references import ReferenceDifferences
from distbench.judge.sides import Dispute, Ruling, Side, Testimony
from distbench.judge.table import features_of
from distbench.judge.upgrade import CaseComparison
from distbench.measure.progress import Progress
from distbench.measure.server import StackServer
from distbench.measure.timing import BothSides, CaseOnStack
from distbench.measure.workload_jobs import WorkloadJobs
from distbench.project.sources import names_in_code
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import install

Keep = Callable[[object, Callable[[], Outcome]], Outcome]
"""Returns the outcome that is kept for a subject, or else measures and keeps it."""


class _OutOfTime(Exception):
    pass


class WitnessStacks(contextlib.ExitStack):
    """Installs and starts the third stacks when they are first needed, and stops them on leaving its block."""

    def __init__(self, finder: Finder, suite: Suite, progress: Progress) -> None:
        super().__init__()
        self._finder, self._suite, self._progress = finder, suite, progress
        self._servers: dict[str, StackServer | StackError] = {}

    def server(self, name: str, beside: CaseOnStack) -> StackServer:
        """Raises StackError or WorkloadError if the stack cannot be had, or the workload insists on another backend."""
        require_backend([beside.case.file], backend_of(name))
        if name not in self._servers:
            try:
                self._servers[name] = self._start(name, beside.server)
            except StackError as error:
                self._servers[name] = error
        if isinstance(found := self._servers[name], StackError):
            raise found
        return found

    def _start(self, name: str, beside: StackServer) -> StackServer:
        moved = on_backend(beside.installed.stack, backend_of(name).name)
        stack = (
            self._finder.adopt([moved])[0] if moved.name == name and not moved.is_released else self._finder.find(name)
        )
        needed = {each.name: each for pinned in self._finder.pinned.values() for each in pinned.needed}
        extra = (*self._suite.requires(), *(each.name_with_extras + each.constraint for each in needed.values()))
        server = StackServer(install(stack, self._finder.lock(stack), extra, self._progress.say), beside.log)
        self.enter_context(server).start()
        return server


class Hearing:
    """Consults the witnesses to one workload's change, the cheapest first. No training starts after `seconds`."""

    def __init__(
        self,
        case: CaseComparison,
        both: BothSides,
        others: Sequence[CaseComparison],
        stacks: WitnessStacks,
        keep: Keep,
        seconds: float,
        progress: Progress,
    ) -> None:
        """`others` are all the cases of the check."""
        self._case, self._stacks, self._keep, self._progress = case, stacks, keep, progress
        self._sides = dict(zip(Side, (each.on_one_device for each in both), strict=True))
        self._reference = self._sides[Side.NEW].case.strategy
        self._may_train, self._deadline = bool(seconds), time.monotonic() + seconds
        self._law_cases = {
            Law(strategy.law): dict(zip(Side, each.outcomes, strict=True))
            for each in others
            if each.outcomes[1].workload == case.outcomes[1].workload
            and (strategy := parse_strategy(each.outcomes[1].strategy)).law
            and replace(strategy, law="") == parse_strategy(self._reference)
        }

    def rulings(self, faults: Sequence[Fault], triggers: Collection[str]) -> list[Ruling]:
        """One for the change, or one for each part that has changed. `triggers` are those of the change."""
        prints = [each.fingerprint for each in self._case.outcomes]
        disputes = [Dispute(*self._case.outcomes, part) for part in ReferenceDifferences(prints).by_part(*prints)]
        return [self._rule_on(each, faults, [each.part] if each.part else triggers) for each in disputes]

    def _rule_on(self, dispute: Dispute, faults: Sequence[Fault], triggers: Collection[str]) -> Ruling:
        heard = [*sides.by_pairs(dispute)]
        for law, runs in self._law_cases.items():
            heard += sides.by_law(dispute, law, runs, loads_model=self._loads_model)

        def train_unless_decided(testimonies: Iterator[Testimony]) -> None:
            try:
                if self._may_train and not any(each.side for each in heard):
                    heard.extend(testimonies)
            except _OutOfTime:
                heard.append(Testimony("no time was left for further witnesses (see --trigger-seconds)"))

        for law in sides.telling_laws(dispute, loads_model=self._loads_model):
            if law not in self._law_cases:
                train_unless_decided(self._by_law(dispute, law))
        if self._case.records and all(each.server.installed.stack.is_released for each in self._sides.values()):
            releases = dict(zip(Side, (release_of(each.stack) for each in self._case.records), strict=True))
            heard += sides.by_listed_faults(faults, releases, triggers)
        train_unless_decided(self._by_other_stacks(dispute))
        if not self._may_train:
            heard.append(Testimony("no further witness was trained"))
        return Ruling(dispute, (*heard, *sides.by_quality(dispute)))

    @functools.cached_property
    def _loads_model(self) -> bool:
        if self._case.own:
            return Law.RELOAD.feature in names_in_code(self._sides[Side.NEW].case.file)
        return Law.RELOAD.feature in features_of(self._case.outcomes[1], {}).names

    def _by_law(self, dispute: Dispute, law: Law) -> Iterator[Testimony]:
        strategy = f"{self._reference}+{law}"
        runs = {
            side: self._outcome(each.server.installed.stack.name, strategy, each) for side, each in self._sides.items()
        }
        yield from sides.by_law(dispute, law, runs, loads_model=self._loads_model)

    def _by_other_stacks(self, dispute: Dispute) -> Iterator[Testimony]:
        """Both the other backend and Keras 2 are asked, since either may contradict the other."""
        if why := sides.obstacle(dispute):
            yield why
            return
        for implementation in self._other_implementations():
            heard = []
            for name, shared in implementation:
                try:
                    heard.append((self._outcome(name, self._reference, self._sides[shared or Side.NEW]), shared))
                except (StackError, WorkloadError) as error:
                    yield Testimony(f"{name} could not be asked ({str(error).splitlines()[0].partition('; ')[0]})")
            if heard:
                yield from sides.by_other_stacks(dispute, heard)

    def _other_implementations(self) -> Iterator[list[tuple[str, Side | None]]]:
        """The stacks of the other backend, and then that of Keras 2, each with the side whose Keras only it has."""
        stacks = {side: each.server.installed.stack for side, each in self._sides.items()}
        backends = {each.backend for each in stacks.values()}
        is_one_keras = False
        # In a move, each backend would only take its own side.
        for other in (each for each in BACKEND_TITLES if len(backends) == 1 and each not in backends):
            names = {
                side: keras_stack(stack.keras, other) if stack.is_released else on_backend(stack, other).name
                for side, stack in stacks.items()
                if not stack.is_keras_2
            }
            is_one_keras = names.get(Side.OLD) == names.get(Side.NEW)
            if names:
                yield [(names[Side.NEW], None)] if is_one_keras else [(name, side) for side, name in names.items()]
        # If only the framework differs, Keras 2 would speak for its own version of that.
        if not (is_one_keras or any(each.is_keras_2 for each in stacks.values())):
            yield [(sides.KERAS_2, None)]

    def _outcome(self, stack: str, strategy: str, beside: CaseOnStack) -> Outcome:
        """Trains the workload on `beside`'s stack or on a third one, unless an earlier check has."""

        def train() -> Outcome:
            if time.monotonic() >= self._deadline:
                raise _OutOfTime
            server = (
                beside.server if stack == beside.server.installed.stack.name else self._stacks.server(stack, beside)
            )
            self._progress.begin(f"training {beside.case.workload}/{strategy} on {stack}, as a witness")
            with contextlib.closing(WorkloadJobs(server, beside.case)) as jobs:
                return outcome(jobs.measure(strategy))

        measured = [(each.case, each.version, each.measured_at) for each in self._case.outcomes]
        return self._keep((measured, stack, strategy), train)
