"""Reads a results folder into the table of verdicts."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from distbench.core.errors import DistbenchError
from distbench.core.schema import Record, StackInfo
from distbench.core.stack_names import RELEASE_TRACKS
from distbench.judge.outcome import OutcomeCache
from distbench.judge.speed_history import speeds_of
from distbench.judge.table import StackResults, VerdictTable
from distbench.project.features import declared_features
from distbench.stacks.catalogue import Catalogue
from distbench.store.counterparts import counterpart_versions
from distbench.store.store import Store, machines, no_records


def stores_to_read(results: Path, machine: str | None) -> list[Store]:
    """The stores of all machines that have records, or only that of the named one."""
    if not (measured := machines(results)):
        raise no_records(results)
    if machine is not None and machine not in measured:
        raise DistbenchError(f"{results} has no records from {machine}; give --machine one of: {', '.join(measured)}")
    return [Store(results, each) for each in measured if machine in (None, each)]


def judge_stack(store: Store, stack: str, records: Iterable[Record], cache: OutcomeCache) -> StackResults:
    """Judges some of a stack's records. The outcomes keep their order."""
    outcomes, setups = [], {}
    installs: list[StackInfo] = []
    for record in records:
        outcomes.append(cache.outcome(record))
        if record.stack not in installs:
            installs.append(record.stack)
        setups[record.case, record.version] = installs.index(record.stack), str(record.devices or "")
    return StackResults(store.machine, outcomes, installs, setups, speeds_of(store.pairings(stack)))


def read_stacks(
    stores: Iterable[Store], choose: Callable[[list[Record]], list[Record]] = list, also: Collection[str] = ()
) -> list[StackResults]:
    """Judges every stack of these machines. `choose` picks the records that count, from those of one stack.

    A commit with only carried results is left out, unless it is listed or is among `also`.
    """
    found = []
    for store in stores:
        cache = OutcomeCache(store.machine)
        stacks = dict.fromkeys([*store.stacks(), *sorted(store.carried.stacks().intersection(also))])
        found += [judge_stack(store, stack, choose(list(store.on(stack))), cache) for stack in stacks]
    return [each for each in found if each.outcomes]


def table_of(measured: Sequence[StackResults], stores: Iterable[Store], files: Iterable[Path] = ()) -> VerdictTable:
    """Builds the table from results that were read from these stores. There must be at least one outcome.

    The features of the user's workloads come from `files`, and from the files that their records name.
    """
    catalogue = Catalogue()
    releases = {track: [stack.name for stack in catalogue.track(track)] for track in RELEASE_TRACKS}
    dates = {stack.name: stack.date for track in RELEASE_TRACKS for stack in catalogue.track(track)}
    named = sorted({outcome.own_file for each in measured for outcome in each.outcomes if outcome.own_file})
    own_files = [*(Path(each).absolute() for each in named), *files]
    counterparts = counterpart_versions((outcome for each in measured for outcome in each.outcomes), own_files)
    bisections = {store.machine: list(store.bisections()) for store in stores}
    return VerdictTable(measured, bisections, releases, declared_features(own_files), counterparts, dates)
