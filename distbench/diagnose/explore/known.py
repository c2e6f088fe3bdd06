"""What is known to fail: the listed faults, and what an exploration has found so far."""

import re
from collections.abc import Iterator, Sequence

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.laws import Law
from distbench.core.schema import StackInfo
from distbench.core.strategies import PRECISION_POLICIES, SINGLE, Strategy, parse_strategy
from distbench.diagnose.explore.drawing import strategy_name
from distbench.diagnose.explore.features import Combination, Feature, Slot, in_slot, of_workload, words_of
from distbench.diagnose.explore.outcomes import Find, Status
from distbench.judge.faults.families import is_same_error
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.faults.model import Fault
from distbench.judge.faults.model import Status as FaultStatus
from distbench.judge.features import kind_feature


def is_same_symptom(one: Finding, other: Finding) -> bool:
    return one.kind is other.kind and (one.kind is not Kind.CRASHED or is_same_error(one.pattern, other.pattern))


class KnownFailures:
    """Recognises a failure that is not new, and says which cases would only show such a failure again."""

    def __init__(self, faults: Sequence[Fault], stack: StackInfo) -> None:
        self._listed = KnownFaults(faults, stack)
        self._new: list[Find] = []
        # A crash hides all else, so it is avoided from the start. Any other listed fault is met once first, since it
        # may need more than its trigger, and a new fault may have the same trigger.
        self._avoided = [
            words
            for trigger in sorted(self._listed.triggers)
            for fault in self._listed.with_trigger(trigger)
            if fault.verdict in (Verdict.CRASHED, Verdict.HUNG)
            if fault.holds(stack.name) or fault.status is FaultStatus.PRESENT
            for words in self._ways_to_meet(fault, trigger)
        ]

    def _ways_to_meet(self, fault: Fault, trigger: str) -> Iterator[set[str]]:
        for each in _strategies(fault):
            kind = kind_feature(each.kind, self._listed.backend) if each.kind != SINGLE else None
            law = Law(each.law).feature if each.law else None
            of_strategy = set(filter(None, [kind, PRECISION_POLICIES.get(each.precision), law]))
            if trigger not in of_strategy or of_strategy.issuperset(fault.triggers):  # or it needs the others too
                yield _pieces(trigger) | of_strategy

    def _matching(self, features: Combination, finding: Finding) -> list[Fault]:
        """A crash is recognised by its error, so one piece of a trigger is enough for it."""
        words, enough = words_of(features), any if finding.kind is Kind.CRASHED else all
        joint = {name for name in self._listed.triggers if enough(each in words for each in _pieces(name))}
        return self._listed.matching(finding, words | joint)

    def avoids(self, features: Combination) -> bool:
        words = words_of(features)
        return any(each <= words for each in self._avoided)

    def learn(self, find: Find) -> None:
        """Avoids the find's combination from now on.

        A repeat shows which of the earlier find's features can be exchanged, so any feature in their slots is avoided.
        """
        if find.status is Status.NOT_CONFIRMED:
            return
        self._avoided.append(words_of(find.features))
        if find.status is Status.NEW:
            self._new.append(find)
        elif find.status is Status.REPEAT and (first := self.repeated(find.features, find.finding)):
            names = {each.name for each in first.features}
            self._avoided.append({each.name if each.name in names else each.slot.any for each in find.features})

    def listed(self, features: Combination, finding: Finding) -> list[Fault]:
        """The listed faults with this symptom and one of these triggers, that show under such a strategy."""
        own = parse_strategy(strategy_name(features))
        return [
            fault
            for fault in self._matching(features, finding)
            if finding.kind is Kind.CRASHED or any(_explains(fault, each, own) for each in _strategies(fault))
        ]

    def repeated(self, features: Combination, finding: Finding) -> Find | None:
        """The earlier new fault with the same error, or the same symptom, strategy and law and a feature in common."""
        for earlier in self._new:
            if not is_same_symptom(earlier.finding, finding):
                continue
            ways, others = zip(*(_split(each) for each in (features, earlier.features)), strict=True)
            if finding.kind is Kind.CRASHED or (ways[0] == ways[1] and (others[0] & others[1] or not others[1])):
                return earlier
        return None

    def guesses(self, features: Combination, finding: Finding) -> Iterator[Combination]:
        """Those of a failing workload's features that are likely to fail alone, under the same strategy and law."""
        triggers = (name for fault in self._matching(features, finding) for name in fault.triggers)
        known = {word for name in triggers for word in _pieces(name)}
        earlier = [each.features for each in self._new if is_same_symptom(each.finding, finding)]
        slots = {each.slot for found in earlier for each in found}
        suspects = [
            [each for each in features if each.words & known],
            [each for each in features if each.slot in slots],
            [each for each in features if _is_named(each, finding.cause)],
        ]
        return (of_workload(each) for each in suspects if each)


def _pieces(trigger: str) -> set[str]:
    """The features that a trigger such as "loss_scale_factor with Embedding" takes together."""
    return set(re.split(" with | and ", trigger))


def _strategies(fault: Fault) -> list[Strategy]:
    return [parse_strategy(each.rpartition("/")[2]) for each in fault.cases]


def _explains(fault: Fault, shown_under: Strategy, needed: Strategy) -> bool:
    """Whether a fault that shows under one strategy accounts for a failure that needs another."""
    has_law = not needed.law or needed.law == shown_under.law or Law(needed.law).feature in fault.triggers
    return has_law and (shown_under.kind == SINGLE) == (needed.kind == SINGLE)


def _split(features: Combination) -> tuple[set[str], set[str]]:
    """The names of the strategy and the law, and the words for the other features."""
    way = in_slot(features, Slot.STRATEGY, Slot.LAW)
    return {each.name for each in way}, {word for each in of_workload(features) for word in (each.name, *each.also)}


def _is_named(feature: Feature, text: str) -> bool:
    """Whether a text names the feature, as `layer_normalization/gamma` names LayerNormalization."""
    name = re.match(r"\w*", feature.name.replace("_", "").lower())
    return bool(name and len(name[0]) > 2 and name[0] in text.replace("_", "").lower())
