"""Works out what a run is to measure: its stacks, and the cases of its selection and shard."""

import re
from collections import defaultdict
from dataclasses import dataclass

from distbench.core.errors import DistbenchError, WorkloadError
from distbench.core.stack_names import Stack
from distbench.core.strategies import parse_strategy
from distbench.measure.discovery import find_cases
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case, Selection, known_cases
from distbench.project.suite import Suite
from distbench.stacks.install import installed_names
from distbench.store.other_machines import OtherMachines
from distbench.store.serialization import now
from distbench.store.store import Store


@dataclass(frozen=True)
class Shard:
    """One of `count` parts into which a run's cases are divided. They are numbered from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
        if not (match and 1 <= int(match[1]) <= int(match[2])):
            raise DistbenchError(f"--shard must be I/N with I from 1 to N, such as 2/4, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def of(self, cases: list[Case]) -> list[Case]:
        """The cases that belong to this shard.

        A case stays in one shard for all stacks, because they must be compared on one machine. If there are enough
        workloads, each workload's cases stay together too, because they share a reference. To balance the load, the
        largest is assigned first, and each goes to the shard that has the least work so far.
        """
        by_workload = len({case.workload for case in cases}) >= self.count
        sizes: dict[str, int] = defaultdict(int)
        for case in cases:
            sizes[case.workload if by_workload else case.name] += 1 + parse_strategy(case.strategy).replicas
        loads, assigned = [0] * self.count, set()
        for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
            lightest = loads.index(min(loads))
            loads[lightest] += sizes[name]
            if lightest == self.number - 1:
                assigned.add(name)
        return [case for case in cases if (case.workload if by_workload else case.name) in assigned]


@dataclass(frozen=True)
class Request:
    """What the user asked a run to measure."""

    stacks: str
    selection: Selection
    shard: Shard = Shard()
    force: bool = False
    timing: bool = True
    seconds: float | None = None
    """The time for optional pairs on each stack, or None for the default. If it is given, comparisons that earlier runs
    left unsettled get further pairs too.
    """
    any_machine: bool = False
    """Whether a case counts as measured if another machine has its record."""


@dataclass(frozen=True)
class Plan:
    """A request, resolved into stacks and cases."""

    request: Request
    stacks: list[Stack]
    cases: list[Case]
    """All the cases of the suite, selected or not."""
    selected: list[Case]
    """The selected cases that belong to this shard."""
    in_all_shards: int
    """The number of selected cases in all shards together."""
    since: str
    """Results from before this time are measured again, so a restarted job keeps what it had finished."""

    def missing(self, store: Store, stack: Stack, cases: list[Case]) -> list[Case]:
        """Those of `cases` that have no record on the stack, or only one from before `since`.

        With `any_machine`, other machines' records count too, except on the stack before one that is left to this
        machine. Speed and results on one device are compared only within a machine, so it needs both stacks.
        """
        stored = (store.record_of(case, stack.name) for case in cases)
        missing = [
            case for case, record in zip(cases, stored, strict=True) if not record or record.measured_at < self.since
        ]
        if not self.request.any_machine:
            return missing
        others, index = OtherMachines(store, self.since), self.stacks.index(stack)
        this_and_next = self.stacks[index : index + 2]
        return [case for case in missing if not all(others.have_measured(case, each.name) for each in this_and_next)]

    def announce(self, store: Store, progress: Progress) -> dict[Stack, list[Case]]:
        """Tells `progress` how much there is to do, and returns the cases still to be trained on each stack."""
        work = {stack: self.missing(store, stack, self.selected) for stack in self.stacks}
        store.require_known_formats()
        count = sum(map(len, work.values()))
        if done := len(self.stacks) * len(self.selected) - count:
            progress.say(f"{done} already measured, {count} to go")
        progress.expect(count)
        return work


def make_plan(request: Request, stacks: list[Stack], suite: Suite, servers: ServerPool, progress: Progress) -> Plan:
    """Finds the suite's cases, and applies the request's selection and shard to them."""
    since = now() if request.force else ""
    cases = discover(suite, servers, stacks, progress)
    chosen, shard = select_cases(request.selection, cases, progress), request.shard
    selected = shard.of(chosen)
    if shard.count > 1:
        progress.say(f"Shard {shard.number} of {shard.count} has {len(selected)} of the {len(chosen)} cases")
    return Plan(request, stacks, cases, selected, len(chosen), since)


def select_cases(selection: Selection, cases: list[Case], progress: Progress) -> list[Case]:
    """The selected cases. It says if a larger tier has more, and raises WorkloadError if a pattern matches none."""
    left_out = selection.left_out(cases)
    if unmatched := selection.unmatched(cases):
        raise WorkloadError(f"no case matches {unmatched[0]!r}. {left_out or known_cases(cases, unmatched)}")
    if left_out:
        progress.say(left_out)
    return selection.of(cases)


def discover(suite: Suite, servers: ServerPool, stacks: list[Stack], progress: Progress) -> list[Case]:
    """Finds the suite's cases, on the first of up to three stacks that can load its files.

    The first stack of the range is tried first. A workload may need a later Keras, so the newest installed stack is
    next, which works even if the package index cannot be reached, and then the last of the range. On the stacks where a
    workload does not load, its cases are recorded as crashed.
    """
    progress.begin("loading the workloads")
    names = installed_names()
    installed = [stack.name for stack in stacks if stack.name in names]
    *earlier, last = dict.fromkeys([stacks[0].name, *installed[-1:], stacks[-1].name])
    for name in earlier:
        try:
            return _cases_on_stack(suite, servers, name)
        except DistbenchError:
            continue
    return _cases_on_stack(suite, servers, last)


def _cases_on_stack(suite: Suite, servers: ServerPool, stack: str) -> list[Case]:
    if not (cases := find_cases(suite, servers.get(stack))):
        raise WorkloadError("the benchmark folder has no subclass of distbench.Workload")
    return cases
