"""What `bisect` and `trace` share: the stacks' servers, the store, and writing asv's results afterwards."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from distbench.asv.export import export
from distbench.asv.migration import migrate
from distbench.asv.project import machine_to_write
from distbench.cli.choosing import CommandInputs
from distbench.cli.progress import measuring
from distbench.core.stack_names import Stack
from distbench.diagnose.bisect.bisector import require_comparable
from distbench.diagnose.bisect.probing import Prober
from distbench.measure.carrying.carrier import Carrier
from distbench.measure.plan import Plan, Request, discover
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.measure.sweep import Sweep
from distbench.project.cases import Case
from distbench.store.store import Store


@dataclass
class Search:
    ends: list[Stack]
    cases: list[Case]
    """All the cases of the suite."""
    servers: ServerPool
    store: Store
    carrier: Carrier
    progress: Progress
    probers: list[Prober] = field(default_factory=list)

    def prober(self, case: Case) -> Prober:
        self.probers.append(Prober(self.servers, self.store, self.carrier, case, self.progress))
        return self.probers[-1]

    def measure_ends(self, request: Request, selected: list[Case]) -> None:
        """Trains many cases on the two ends, on all cores."""
        plan = Plan(request, self.ends, self.cases, selected, len(selected), since="")
        plan.announce(self.store, self.progress)
        for stack in self.ends:
            Sweep(plan, selected, self.servers, self.store, self.progress, self.carrier).train(stack)


@contextlib.contextmanager
def searching(inputs: CommandInputs, ends: list[Stack], machine: str | None) -> Iterator[Search]:
    project, suite, finder = inputs.project, inputs.suite, inputs.finder
    require_comparable(*ends)
    finder.repository  # noqa: B018  (opening it refuses a wrong --repo before anything is measured)
    with measuring() as (log, progress), ServerPool(finder, suite.requires(), log, progress) as servers:
        for line in finder.resolved:
            progress.say(line)
        cases = discover(suite, servers, ends, progress)
        facts = machine_to_write(project.results, machine, progress.say)
        migrate(project.results, suite, facts["machine"])
        store = Store(project.results, facts["machine"])
        with Carrier(store, servers.install, servers.get) as carrier:
            yield (search := Search(ends, cases, servers, store, carrier, progress))
        for stack in {name: each for prober in search.probers for name, each in prober.measured.items()}.values():
            export(stack, cases, project.benchmark_dir, project.results, facts, progress.say)
