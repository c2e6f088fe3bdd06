"""Trains cases on a Keras whose changes reach them, for only as long as it takes to tell whether their records hold.

A *brief look* trains on a few batches, and notes the graphs that are traced. It is compared with the last brief look
at an earlier commit. A *first look* runs the whole trainings, and is compared with the record itself.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from distbench.core.executed_code import ExecutedCode, decode
from distbench.core.schema import Record
from distbench.measure.carrying.reach import Change, Reach
from distbench.measure.carrying.repeating import repeats
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.job_runner import Alteration
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.stacks.keras_source import KerasSource

# These parts of Keras run between the steps and count them, so a few batches do not show all that they do.
_TRAINING_LOOP = re.compile(r"src/(callbacks/|trainers/(data_adapters/|epoch_iterator)|backend/\w+/trainer)")


@dataclass(frozen=True)
class Anchor:
    """A stored record, and the latest version of Keras for which it is known to hold."""

    record: Record
    reach: Reach
    repeated: bool = False
    """Whether a look was needed to show that."""
    brief_look: Record | None = None
    """The latest brief look at a version for which the record holds."""


class Looks:
    """The looks at one version of Keras, which `server` runs."""

    def __init__(self, source: KerasSource, server: StackServer) -> None:
        self._source, self._server = source, server
        self.brief: dict[Case, Record] = {}

    def repeated(
        self, anchors: Mapping[Case, list[Anchor]], *, briefly_first: bool
    ) -> Iterator[tuple[Case, Anchor | None]]:
        """Yields the cases as their looks end: each with the anchor that holds, moved to this version, or with None."""
        waiting = {case: found for case, found in anchors.items() if found}
        if briefly_first and self._server.installed.backend.has_cheap_looks:
            promising = [case for case, found in waiting.items() if self._is_worth_a_brief_look(found[0])]
            self.brief = dict(self._take(promising, Alteration(first_look=True, brief=True)))
        for case, look in self.brief.items():
            nearest = waiting[case][0]
            if nearest.brief_look and not repeats(look, nearest.brief_look):
                del waiting[case]  # it trains otherwise than in the last brief look
            elif _is_enough(look, nearest):
                del waiting[case]
                yield case, self._moved(case, nearest, decode(look.executed) | nearest.reach.executed)
        for case, look in self._take(waiting, Alteration(first_look=True)):
            if anchor := next((each for each in waiting[case] if repeats(look, each.record)), None):
                # The twins and restarts execute a little more than a first look does.
                yield case, self._moved(case, anchor, decode(look.executed) | decode(anchor.record.executed))
            else:
                yield case, None

    def _take(self, cases: Iterable[Case], alteration: Alteration) -> Iterator[tuple[Case, Record]]:
        """A look that cannot say what it executed is left out, since nothing could be carried on from it."""
        looks = measure_fidelity([(self._server, case) for case in cases], alteration)
        return ((case, look) for _, case, look in looks if look.executed)

    def _is_worth_a_brief_look(self, anchor: Anchor) -> bool:
        """Whether it could show all that the changes do, or else is needed for later looks to be compared with."""
        if not anchor.brief_look:
            return True
        executed, on_import = decode(anchor.brief_look.executed), self._server.on_import
        changes = anchor.reach.changes_in(self._source, on_import)
        return on_import is not None and all(_shows_briefly(change, executed) for change in changes)

    def _moved(self, case: Case, anchor: Anchor, executed: ExecutedCode) -> Anchor:
        reach = anchor.reach.moved_to(self._source, executed)
        return replace(anchor, reach=reach, repeated=True, brief_look=self.brief.get(case, anchor.brief_look))


def _is_enough(look: Record, anchor: Anchor) -> bool:
    """Whether a brief look with the figures of the anchor's also has its graphs, and fails as the record does."""
    same_failures = [each.reason for each in look.failures] == [each.reason for each in anchor.record.failures]
    return anchor.brief_look is not None and look.graphs == anchor.brief_look.graphs and same_failures


def _shows_briefly(change: Change, executed_briefly: ExecutedCode) -> bool:
    return not _TRAINING_LOOP.match(change.path) and (change.function is None or change.function in executed_briefly)
