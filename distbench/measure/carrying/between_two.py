"""Spares a check the trainings on its new stack that nothing in that Keras can change."""

import functools
from dataclasses import replace

from distbench.core.executed_code import decode
from distbench.core.schema import Carried, Record
from distbench.core.wording import listing
from distbench.measure.carrying.reach import Reach
from distbench.measure.carrying.repeating import beside_keras, can_be_carried, is_same_minor
from distbench.measure.carrying.usage import names_used_by
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.stacks.keras_source import KerasSource, source_in


class TwoStacks:
    """Carries results from the old stack of a check to the new one, and remembers which changes kept it from that."""

    def __init__(self, old: StackServer, new: StackServer) -> None:
        self._old, self._new = old, new
        self._carried: list[str] = []
        self._changes: list[str] = []

    def may_carry(self, case: Case) -> bool:
        """Whether it is worth training the old stack first: for commits, or a built-in case on a patch release."""
        old, new = stacks = self._old.installed.stack, self._new.installed.stack
        if old == new or old.backend != new.backend or any(each.is_current or each.is_keras_2 for each in stacks):
            return False
        has_commit = any(each.source and each.commit for each in stacks)
        if not has_commit and (case.own_file or not is_same_minor(old.keras, new.keras)):
            return False
        return beside_keras(self._old.info) == beside_keras(self._new.info)

    @functools.cached_property
    def _sources(self) -> tuple[KerasSource, KerasSource]:
        return source_in(self._old.installed.keras_folder), source_in(self._new.installed.keras_folder)

    def carried(self, case: Case, record: Record) -> Record | None:
        """The case's record on the new stack, if its `record` on the old one holds there too."""
        if not can_be_carried(record) or self._new.on_import is None:
            return None
        old, new = self._sources
        if change := Reach(old, decode(record.executed), names_used_by(case)).first_change_in(new, self._new.on_import):
            self._changes.append(change)
            return None
        self._carried.append(case.name)
        return replace(record, stack=self._new.info, carried=Carried(record.stack.name, repeated=False))

    def notes(self, case_count: int) -> list[str]:
        """Says which cases were not trained on the new stack, and what reached the others."""
        trained = "The others" if self._carried else "The cases"
        reasons = [f"{trained} were trained for changes to {listing(self._changes)}"] if self._changes else []
        if not self._carried:
            return reasons
        old, new = self._old.installed.stack.name, self._new.installed.stack.name
        which = (
            "None of the cases was"
            if len(self._carried) == case_count
            else f"{len(self._carried)} of the {case_count} cases were not"
        )
        return [
            f"{which} trained on {new}, since the Keras code that they execute is the same as on {old}: "
            f"{listing(self._carried)}. --force trains them anyway",
            *reasons,
        ]
