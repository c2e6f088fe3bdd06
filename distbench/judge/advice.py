"""Finds, from stored results alone, the newest stack that is safe for some cases, and why each newer one is not."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from distbench.judge.answer import Answer, Scope
from distbench.judge.faults.model import Fault
from distbench.judge.policy import Policy
from distbench.judge.stored_comparison import StoredComparer
from distbench.judge.summary import Summary


@dataclass(frozen=True)
class Advice:
    summary: Summary
    start: str | None
    """The stack that the user is on, or None if they named none."""
    scope: Scope
    candidates: dict[str, Answer]
    """The answer for each stack that was considered, from the newest down to the first that is safe."""

    @property
    def safe(self) -> str | None:
        """The newest stack that gets a plain go and trains ordinary models correctly, or None if none does."""
        return next((name for name, each in self.candidates.items() if each.is_safe), None)

    @property
    def recommended(self) -> str | None:
        """The newest stack that gets a go of any kind, and on which ordinary training is right."""
        return next((name for name, each in self.candidates.items() if each.is_recommended), None)

    @property
    def way_out(self) -> str | None:
        """If no stack is recommended: the least slow of those that only speed blocks, where ordinary training is right.

        A release that skips work can be faster than every correct one, and its users should still leave it.
        """
        slower = [
            name
            for name, each in self.candidates.items()
            if each.only_speed_blocks and not each.leaves_ordinary_training_wrong
        ]
        return None if self.recommended else min(slower, key=lambda name: self.candidates[name].slowdown, default=None)

    @property
    def start_is_wrong(self) -> bool:
        """Whether a case that counts has a fault on the user's stack."""
        return any(
            each.worst.old.faults for answer in self.candidates.values() for each in answer.counted if each.worst
        )

    @property
    def nearest_measured(self) -> str | None:
        """If the user's stack has no results: the nearest on its track that has some."""
        if not self.start or self.summary.is_measured(self.start):
            return None
        place, stacks = self.summary.index_of[self.start], self.summary.stacks
        others = (
            at
            for at, each in enumerate(stacks)
            if each.track == stacks[place].track and self.summary.is_measured(each.name)
        )
        nearest = min(others, key=lambda at: abs(at - place), default=None)
        return None if nearest is None else stacks[nearest].name

    @functools.cached_property
    def not_tested(self) -> list[str]:
        """The features that could not be run and judged on the recommended stack, the newest or the user's."""
        if self.candidates:
            return self.candidates[self.recommended or next(iter(self.candidates))].not_tested
        place, comparer = self.summary.index_of.get(self.start or "", -1), StoredComparer(self.summary, Policy())
        return Answer.of(self.scope, comparer, place, place).not_tested

    def faults_on(self, stack: str) -> list[Fault]:
        """The known faults of a stack that concern the cases in scope. It need not have been measured itself."""
        index, shown = self.summary.index_of.get(stack, -1), set[str]()
        by_id = {each.id: each for each in self.summary.faults}
        around = [each for each in self.summary.faults if each.holds(stack)]
        for case in self.scope.cases:
            if results := case.by_stack.get(index):
                found = [by_id[name] for each in results for name in case.states[each.state].faults if name in by_id]
            else:
                found = [each for each in around if case.case in each.cases]
            shown.update(each.id for each in found if case.concerns(each))
        return [each for each in self.summary.faults if each.id in shown and not each.is_change]


def advise(summary: Summary, start: str | None, newer: Sequence[str], scope: Scope, policy: Policy) -> Advice:
    """Judges the stacks in `newer`, which is ordered oldest first, from the newest down until one is safe.

    With a `start`, a stack is safe if `check` would give the move to it a go. Without one, it must have no fault.
    """
    comparer, candidates = StoredComparer(summary, policy), {}
    old = summary.index_of[start] if start else None
    for stack in reversed(newer):
        candidates[stack] = Answer.of(scope, comparer, old, summary.index_of[stack])
        if candidates[stack].is_safe:
            break
    return Advice(summary, start, scope, candidates)
