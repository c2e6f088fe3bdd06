"""Gives a stack the results of its neighbours on a track, wherever its Keras cannot change them or repeats them."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from distbench.core.carried import CarriedResult, CarriedResults
from distbench.core.errors import StackError
from distbench.core.executed_code import decode
from distbench.core.schema import Record, StackInfo
from distbench.core.stack_names import Stack, order, track_of
from distbench.measure.carrying.looks import Anchor, Looks
from distbench.measure.carrying.reach import Reach
from distbench.measure.carrying.repeating import beside_keras, can_be_carried, can_be_repeated, is_worth_a_look
from distbench.measure.carrying.source_servers import SourceServers
from distbench.measure.carrying.usage import names_used_by
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.stacks.git import Repository
from distbench.stacks.install import Installed
from distbench.stacks.keras_source import KerasSource, source_at, source_in, version_of
from distbench.store.serialization import now
from distbench.store.store import Store

_SOURCES_KEPT = 32

# The nearest record may not say what it executed, as after a hang or from an earlier release of distbench.
_NEIGHBOURS_TRIED = 4

# The looks at a whole tier take minutes. What they find is stored this often, so that an interrupted run keeps it.
_SECONDS_BETWEEN_STORING = 30


@dataclass
class _Candidate:
    """The stack to which results may be carried."""

    stack: Stack
    source: KerasSource
    server: Callable[[], StackServer]
    """Starts its server, and raises StackError if it does not import."""


class Carrier:
    """Carries results within one machine's store.

    `install` installs the stack of a name, and `server_of` gives its server. A commit needs neither, apart from the
    first one, in whose environment all later ones run from their source.
    """

    def __init__(
        self,
        store: Store,
        install: Callable[[str], Installed],
        server_of: Callable[[str], StackServer],
    ) -> None:
        self._store, self._install, self._server_of = store, install, server_of
        self._anchors: dict[Case, Anchor] = {}
        self._briefly_seen: dict[Case, tuple[str, Record]] = {}
        """Each case's last brief look and its stack, for the record that is then measured there."""
        self._latest: _Candidate | None = None
        self._last_commit: str | None = None
        self._bases: dict[tuple[str, str], tuple[StackInfo, SourceServers]] = {}
        """By track and packaging: the first such commit that was installed, and servers with its other packages."""
        self._repository = functools.cache(lambda location: Repository(location, fetch=False))
        self._source_at = functools.lru_cache(_SOURCES_KEPT)(source_at)
        self._installed_source = functools.lru_cache(_SOURCES_KEPT)(self._read_installed)
        self._names_used_by = functools.cache(names_used_by)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        for _, servers in self._bases.values():
            servers.close()

    def carry(
        self,
        stack: Stack,
        cases: Sequence[Case],
        *,
        listed: bool = True,
        on_stored: Callable[[list[Case]], None] = lambda cases: None,
    ) -> list[Case]:
        """Stores a carried result for those of the cases that allow it, and returns the others.

        Unless it is `listed`, a stack that has only carried results gets no row or page of its own. `on_stored`
        gets the cases as their results are stored.
        """
        holding: dict[Case, Anchor] = {}
        # A brief look is compared with the one before, so it pays only where commits come one after another.
        in_turn = bool(stack.source and stack.commit and stack.commit.parent == self._last_commit)
        self._latest, self._last_commit = None, stack.commit.hash if stack.commit else None
        # Whatever keeps a stack from being read or imported is reported when it is measured, and costs no anchor.
        with contextlib.suppress(StackError):
            anchors = {case: found for case in cases if (found := list(self._anchors_for(stack, case)))}
            if anchors and (candidate := self._candidate(stack, anchors)):
                self._latest = candidate
                untouched = self._untouched(candidate, anchors)
                reached = {case: anchors[case] for case in anchors if case not in untouched}
                repeated = self._repeated(candidate, reached, in_turn)
                for batch in _in_batches(itertools.chain(untouched.items(), repeated)):
                    self._keep(candidate, batch, listed=listed)
                    holding |= batch
                    on_stored(list(batch))
            self._anchors = {case: each for case, each in self._anchors.items() if case not in cases} | holding
        return [case for case in cases if case not in holding]

    def server_for(self, stack: Stack, cases: Sequence[Case]) -> StackServer:
        """The server on which to measure the cases that `carry` has just returned.

        Built-in cases run on a commit's source too. A user's get its wheel, since they may import `tensorflow.keras`.
        """
        if self._latest and self._latest.stack == stack and not any(case.own_file for case in cases):
            with contextlib.suppress(StackError):
                return self._latest.server()
        if stack.source and stack.commit and not stack.is_work_tree:  # it is installed anyway, so later ones can use it
            self._base_for(stack, self._source_at(self._folder_of(stack), stack.commit.hash))
        return self._server_of(stack.name)

    def quickest_server(self, stack: Stack, case: Case) -> StackServer:
        """A server on which to measure a case that is not to be carried. It builds a commit only if it has to."""
        is_latest = self._latest and self._latest.stack == stack
        if stack.source and stack.commit and stack.track and not (is_latest or stack.is_work_tree or case.own_file):
            self._latest = self._on_source(stack)
        return self.server_for(stack, [case])

    def _anchors_for(self, stack: Stack, case: Case) -> Iterator[Anchor]:
        """The result that was carried last, and the nearest stored records before and after the stack on its track."""
        if not stack.track or stack.is_work_tree or stack.is_current or stack.is_keras_2:
            return
        last = self._anchors.get(case)
        if last and track_of(last.record.stack.name) == stack.track:
            yield last
        names = sorted((name for name in self._store.measured_stacks() if track_of(name) == stack.track), key=order)
        earlier = [name for name in names if order(name) < order(stack.name)]
        for side in (earlier[::-1], names[len(earlier) :]):
            records = filter(None, (self._store.own_record_of(case, name) for name in side))
            record = next(filter(can_be_carried, itertools.islice(records, _NEIGHBOURS_TRIED)), None)
            if not record or (last and last.record.stack == record.stack):
                continue
            if stack.source or (record.stack.framework == stack.framework and not case.own_file):
                with contextlib.suppress(StackError):  # the repository may lack that commit, or the index that release
                    source = self._source_of(stack, record.stack)
                    reach = Reach(source, decode(record.executed), self._names_used_by(case))
                    seen_on, look = self._briefly_seen.get(case, ("", None))
                    yield Anchor(record, reach, brief_look=look if seen_on == record.stack.name else None)

    def _source_of(self, stack: Stack, neighbour: StackInfo) -> KerasSource:
        if stack.source and neighbour.keras_commit:
            return self._source_at(self._folder_of(stack), neighbour.keras_commit.hash)
        return self._installed_source(neighbour.name)

    def _read_installed(self, name: str) -> KerasSource:
        return source_in(self._install(name).keras_folder)

    def _folder_of(self, stack: Stack) -> Path:
        assert stack.source
        return self._repository(stack.source).folder

    def _candidate(self, stack: Stack, anchors: dict[Case, list[Anchor]]) -> _Candidate | None:
        """Prepares the stack for comparing, and drops the anchors that differ from it in more than Keras's source."""
        if not stack.source:
            source, info = self._installed_source(stack.name), self._server_of(stack.name).info
            candidate = _Candidate(stack, source, lambda: self._server_of(stack.name))
        elif stack.commit:
            source = self._source_at(self._folder_of(stack), stack.commit.hash)
            if all(each.reach.source.packaging != source.packaging for found in anchors.values() for each in found):
                return None
            info, candidate = self._base_for(stack, source)[0], self._on_source(stack)
        else:
            return None
        for found in anchors.values():
            found[:] = (
                each
                for each in found
                if each.reach.source.packaging == source.packaging
                and beside_keras(each.record.stack) == beside_keras(info)
            )
        return candidate

    def _on_source(self, stack: Stack) -> _Candidate:
        assert stack.commit
        folder = self._folder_of(stack)
        source = self._source_at(folder, stack.commit.hash)
        _, servers = self._base_for(stack, source)
        return _Candidate(stack, source, functools.cache(lambda: _started(servers.server(stack, folder, source))))

    def _base_for(self, stack: Stack, source: KerasSource) -> tuple[StackInfo, SourceServers]:
        key = str(stack.track), source.packaging
        if key not in self._bases:
            server = self._server_of(stack.name)
            self._bases[key] = server.info, SourceServers(server.installed, server.info.python, server.log)
        return self._bases[key]

    def _untouched(self, candidate: _Candidate, anchors: dict[Case, list[Anchor]]) -> dict[Case, Anchor]:
        """The cases that no difference from one of their anchors can reach."""
        holding = {}
        for case, found in anchors.items():
            for anchor in found:
                if anchor.reach.first_change_in(candidate.source):
                    continue
                if anchor.reach.is_import_changed_in(candidate.source):
                    on_import = candidate.server().on_import
                    if on_import is None or anchor.reach.first_change_in(candidate.source, on_import):
                        continue
                    anchor.reach.executed |= on_import
                anchor.reach.source = candidate.source
                holding[case] = anchor
                break
        return holding

    def _repeated(
        self, candidate: _Candidate, anchors: dict[Case, list[Anchor]], in_turn: bool
    ) -> Iterator[tuple[Case, Anchor | None]]:
        """Looks at the cases for which that can show an anchor to hold. It yields what `Looks.repeated` does."""
        anchors = {
            case: [
                each for each in found if can_be_repeated(each.record) and is_worth_a_look(each.record, candidate.stack)
            ]
            for case, found in anchors.items()
        }
        if not any(anchors.values()):
            return
        looks = Looks(candidate.source, candidate.server())
        yield from looks.repeated(anchors, briefly_first=in_turn)
        self._briefly_seen |= {case: (candidate.stack.name, look) for case, look in looks.brief.items()}

    def _keep(self, candidate: _Candidate, holding: dict[Case, Anchor], *, listed: bool) -> None:
        results = tuple(
            CarriedResult(case.workload, case.strategy, each.record.version, each.record.stack.name, each.repeated)
            for case, each in sorted(holding.items(), key=lambda item: item[0].name)
        )
        stack = candidate.stack
        carried = CarriedResults(stack.name, stack.keras or version_of(candidate.source), stack.commit, now(), results)
        self._store.carried.put(carried, listed=listed)


def _in_batches(found: Iterable[tuple[Case, Anchor | None]]) -> Iterator[dict[Case, Anchor]]:
    """Gathers the anchors that hold, and gives them up whenever it is time to store them."""
    batch: dict[Case, Anchor] = {}
    began = time.monotonic()
    for case, anchor in found:
        if anchor:
            batch[case] = anchor
        if batch and time.monotonic() - began >= _SECONDS_BETWEEN_STORING:
            yield batch
            batch, began = {}, time.monotonic()
    if batch:
        yield batch


def _started(server: StackServer) -> StackServer:
    server.start()
    return server
