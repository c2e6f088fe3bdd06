"""What a run is to measure: its stacks, and the cases of its selection and shard."""

import re
from collections import defaultdict
from dataclasses import dataclass

from distbench.core.errors import DistbenchError, WorkloadError
from distbench.core.stack_names import Stack
from distbench.core.strategies import parse_strategy
from distbench.measure.discovery import find_cases
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case, Selection
from distbench.project.suite import Suite
from distbench.stacks.install import installed_names
from distbench.store.serialization import now
from distbench.store.store import Store


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not (match and 1 <= int(match[1]) <= int(match[2])):
            raise DistbenchError(f"--shard must be I/N with I from 1 to N, such as 2/4, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def of(self, cases: list[Case]) -> list[Case]:
        """A case keeps all its stacks, since they are compared on one machine. Where there are enough workloads,
        each keeps its cases too, which share a reference. The largest goes first, to the shard with the least.
        """
        by_workload = len({case.workload for case in cases}) >= self.count
        sizes: dict[str, int] = defaultdict(int)
        for case in cases:
            sizes[case.workload if by_workload else case.name] += 1 + parse_strategy(case.strategy).replicas
        loads, ours = [0] * self.count, set()
        for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
            lightest = loads.index(min(loads))
            loads[lightest] += sizes[name]
            if lightest == self.number - 1:
                ours.add(name)
        return [case for case in cases if (case.workload if by_workload else case.name) in ours]


@dataclass(frozen=True)
class Request:
    stacks: str
    selection: Selection
    shard: Shard = Shard()
    force: bool = False
    timing: bool = True
    seconds: float | None = None
    """What timing may spend on each stack. Given, it also goes to what earlier runs left unsettled."""


@dataclass(frozen=True)
class Plan:
    request: Request
    stacks: list[Stack]
    cases: list[Case]
    """All the suite's, selected or not."""
    selected: list[Case]
    in_all_shards: int
    since: str
    """Results from before this time are measured again. A job that is started anew keeps what it had finished."""

    def missing(self, store: Store, stack: Stack, cases: list[Case]) -> list[Case]:
        stored = (store.record_of(case, stack.name) for case in cases)
        return [
            case for case, record in zip(cases, stored, strict=True) if not record or record.measured_at < self.since
        ]

    def announce(self, store: Store, progress: Progress) -> dict[Stack, list[Case]]:
        """Returns what is still to be trained."""
        work = {stack: self.missing(store, stack, self.selected) for stack in self.stacks}
        store.require_known_formats()
        count = sum(map(len, work.values()))
        if done := len(self.stacks) * len(self.selected) - count:
            progress.say(f"{done} already measured, {count} to go")
        progress.expect(count)
        return work


def make_plan(request: Request, stacks: list[Stack], suite: Suite, servers: ServerPool, progress: Progress) -> Plan:
    since = now() if request.force else ""
    cases = discover(suite, servers, stacks, progress)
    left_out = request.selection.left_out(cases)
    if unmatched := request.selection.unmatched(cases):
        known = left_out or f"The cases are {', '.join(case.name for case in cases)}"
        raise WorkloadError(f"no case matches {unmatched[0]!r}. {known}")
    if left_out:
        progress.say(left_out)
    chosen, shard = request.selection.of(cases), request.shard
    selected = shard.of(chosen)
    if shard.count > 1:
        progress.say(f"Shard {shard.number} of {shard.count} has {len(selected)} of the {len(chosen)} cases")
    return Plan(request, stacks, cases, selected, len(chosen), since)


def discover(suite: Suite, servers: ServerPool, stacks: list[Stack], progress: Progress) -> list[Case]:
    """A workload may need a later Keras than the range's first. Where it does not load, its cases crash.

    Without the index, any stack that is installed will do.
    """
    progress.begin("loading the workloads")
    names = installed_names()
    installed = [stack.name for stack in stacks if stack.name in names]
    *earlier, last = dict.fromkeys([stacks[0].name, *installed[-1:], stacks[-1].name])
    for name in earlier:
        try:
            return _declared(suite, servers, name)
        except DistbenchError:
            continue
    return _declared(suite, servers, last)


def _declared(suite: Suite, servers: ServerPool, stack: str) -> list[Case]:
    if not (cases := find_cases(suite, servers.get(stack))):
        raise WorkloadError("the benchmark folder has no subclass of distbench.Workload")
    return cases
