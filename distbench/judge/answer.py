"""The one answer to "can I upgrade?" from stored results. site/static/answer.js repeats these rules.

With many cases nearly every upgrade moves something, so the answer is scoped. It is no-go if ordinary training gets
worse, and otherwise "go, unless you use" each feature that does. Once the user names features or cases, it is the
decision of `check` on those.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from distbench.core.findings import Difference
from distbench.judge.features import ONE_DEVICE_KIND, cases_testing, fewest_features
from distbench.judge.stored_comparison import StoredComparer, StoredComparison
from distbench.judge.summary import CaseSummary
from distbench.judge.upgrade import Decision

GO_UNLESS = "go-unless"


@dataclass(frozen=True)
class Scope:
    """The cases that an answer is about."""

    cases: list[CaseSummary]
    counted: frozenset[str]
    """The cases that decide. The others can only add to "unless you use"."""
    named: Mapping[str, Sequence[str]]
    """The cases behind each feature or pattern that the user named. Each of these needs evidence."""

    @classmethod
    def of(cls, cases: list[CaseSummary], features: Collection[str], patterns: Mapping[str, Sequence[str]]) -> "Scope":
        """`patterns` has the cases that each of the user's patterns selects. If there are any, `cases` are those."""
        tested = {each.case: each.features for each in cases}
        essential = {name for name, each in tested.items() if each.essential}
        if not features:
            return cls(cases, frozenset(tested if patterns or not essential else essential), patterns)
        named = {feature: _cases_for(feature, features, cases) for feature in features}
        counted = frozenset(essential.union(*named.values()))
        chosen = {pattern: [each for each in names if each in counted] for pattern, names in patterns.items()}
        narrowed = [each.for_features(features) for each in cases if each.case in counted]
        return cls(narrowed, counted, {**chosen, **named})


def _cases_for(feature: str, used: Collection[str], cases: list[CaseSummary]) -> list[str]:
    """The cases that speak for a feature. A part is also spoken for by every case in which it fails on some stack."""
    nearest = cases_testing(feature, used, {each.case: each.features for each in cases})
    return [each.case for each in cases if each.case in nearest or feature in each.failing_parts]


def _features_in_scope(case: CaseSummary) -> tuple[str, ...]:
    return case.chosen_parts + case.features.of_strategy if case.chosen_parts else case.features.distinctive


@dataclass(frozen=True)
class Answer:
    scope: Scope
    cases: list[StoredComparison]

    @classmethod
    def of(cls, scope: Scope, comparer: StoredComparer, old: int | None, new: int) -> "Answer":
        """Compares every case of the scope between two stacks, which are given by their index in the summary."""
        return cls(scope, [comparer.compare(each, old, new) for each in scope.cases])

    @functools.cached_property
    def counted(self) -> list[StoredComparison]:
        return [each for each in self.cases if each.case.case in self.scope.counted]

    @functools.cached_property
    def decision(self) -> Decision:
        """The decision on the cases that count."""
        if any(each.blocks for each in self.counted):
            return Decision.NO_GO
        return Decision.UNDECIDED if self.doubts() else Decision.GO

    @functools.cached_property
    def strict_decision(self) -> Decision:
        """The decision of `check` on every case in the scope. A go here is a plain go."""
        if any(each.blocks for each in self.cases):
            return Decision.NO_GO
        return Decision.UNDECIDED if self.doubts() or any(each.in_doubt for each in self.cases) else Decision.GO

    @property
    def word(self) -> str:
        """The answer in one word: a decision, or GO_UNLESS for a go that does not cover every case."""
        return GO_UNLESS if self.decision is Decision.GO and self.strict_decision is not Decision.GO else self.decision

    @property
    def likely(self) -> bool:
        """Whether it is undecided only because the old stack was not measured, and its neighbours both get a go."""
        return self.decision is Decision.UNDECIDED and not self.doubts(trust_stand_ins=True)

    @functools.cached_property
    def unless(self) -> list[tuple[str, ...]]:
        """The sets of features that get worse, or that do so somewhere between the nearest measured stacks."""
        worse = (each for each in self.cases if each.may_block and each.case.case not in self.scope.counted)
        return fewest_features(way for each in worse for way in each.ways_to_get_worse)

    @property
    def not_tested(self) -> list[str]:
        """The features whose every case was skipped or is too chaotic to judge, and those named that have no case."""
        compared = [(each, _features_in_scope(each.case)) for each in self.cases if each.worst]
        tested = {
            name
            for each, names in compared
            if each.worst and each.worst.gives_evidence
            for name in names
            if each.has_tested(name) or name not in self.scope.named
        }
        without_cases = {name for name, cases in self.scope.named.items() if not cases}
        return sorted({name for _, names in compared for name in names} - tested | without_cases, key=str.lower)

    @property
    def leaves_ordinary_training_wrong(self) -> bool:
        """Whether ordinary training has a fault on the new stack that the project has not accepted."""
        ordinary = [each.worst for each in self.cases if each.worst and each.case.features.ordinary]
        return any(fault.kind not in each.excused for each in ordinary for fault in each.new.faults)

    @property
    def is_safe(self) -> bool:
        """Whether the move is a plain go, to a stack that trains ordinary models correctly."""
        return self.strict_decision is Decision.GO and not self.leaves_ordinary_training_wrong

    @property
    def is_recommended(self) -> bool:
        """Whether the move is a go, or likely to be, and leads to a stack that trains ordinary models correctly."""
        return (self.decision is Decision.GO or self.likely) and not self.leaves_ordinary_training_wrong

    @property
    def slowdown(self) -> float:
        """The largest ratio of step times among the cases that count, or 1 if none is slower."""
        return max([1.0, *(each.worst.speed.ratio for each in self.counted if each.worst and each.worst.speed)])

    @property
    def only_speed_blocks(self) -> bool:
        grounds = {kind for each in self.counted if each.blocks and each.worst for kind in each.worst.grounds}
        return grounds == {Difference.SLOWER} and not self.doubts(trust_stand_ins=True)

    def doubts(self, *, trust_stand_ins: bool = False) -> list[str]:
        """The reasons why the cases that count give too little evidence for a go."""

        def is_known(each: StoredComparison) -> bool:
            return each.measured or (trust_stand_ins and (each.likely or each.blocks))

        def has_evidence(group: Sequence[StoredComparison], *, must_train: bool) -> bool:
            """One device does not speak for a strategy, so it counts only in a group that has nothing else."""
            spread = [each for each in group if each.case.features.kind != ONE_DEVICE_KIND and not each.dispensable]
            compared = [each.worst for each in spread or group if is_known(each) and each.worst]
            return any(
                each.gives_evidence and (each.old.trained or each.new.trained or not must_train) for each in compared
            )

        counted, named = self.counted, set().union(*self.scope.named.values())
        found = [doubt for each in counted if each.measured and each.worst and (doubt := each.worst.doubt)]
        unproven = [
            name
            for name, cases in self.scope.named.items()
            if not has_evidence(
                [each for each in counted if each.case.case in cases and each.has_tested(name)], must_train=False
            )
        ]
        needed = {case for name in unproven for case in self.scope.named[name]}
        # Ordinary training has many cases, and needs only some of them. One without features might test anything.
        required = (
            each
            for each in counted
            if each.case.case in named or not (each.case.features.ordinary and each.case.features.declared)
            if each.case.case in needed or not each.dispensable
        )
        found += [f"{each.case.case} was not measured on both stacks" for each in required if not is_known(each)]
        if not found:
            found += [f"no case for {name} could be run and judged" for name in unproven]
        if not found and not has_evidence(counted, must_train=True):
            found.append("no case under a strategy was measured on both stacks and trains on either")
        return found
