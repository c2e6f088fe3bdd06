"""Matches a newly measured finding with the entries in the list of faults."""

from collections.abc import Collection, Iterable

from distbench.core.errors import StackError
from distbench.core.findings import Finding, Kind
from distbench.core.laws import Law
from distbench.core.schema import StackInfo
from distbench.core.stack_names import TF_KERAS, backend_name, has_own_keras_2, parse_pins
from distbench.core.strategies import MIRRORED, SINGLE, parse_strategy
from distbench.judge.backends import keras_stack
from distbench.judge.faults.families import family_of, is_same_error, variety_of
from distbench.judge.faults.model import Fault


def release_of(stack: StackInfo) -> str:
    """The stack with the same Keras on the track of its releases."""
    is_keras_2 = TF_KERAS in parse_pins(stack.name) or has_own_keras_2(stack.name)
    return f"{TF_KERAS}-{stack.keras}" if is_keras_2 else keras_stack(stack.keras, backend_name(stack.name))


class KnownFaults:
    """The listed faults that a stack's Keras has on its backend, or may have because it was not measured."""

    def __init__(self, faults: Iterable[Fault], stack: StackInfo) -> None:
        self.backend = backend_name(stack.name)
        release = release_of(stack)
        possible = [each for each in faults if _may_have(release, each)]
        self._faults = [each for each in possible if not each.is_from_change]
        self.changes = {each.id: each for each in possible if each.is_from_change}
        """The listed changes on one device that came by this release, and the faults that only they show."""
        self._certain = {each.id for each in self._faults if each.holds(release)}

    @property
    def triggers(self) -> set[str]:
        return {name for each in self._faults for name in each.triggers}

    @property
    def parts(self) -> set[str]:
        return {name for each in self._faults for name in each.parts}

    def with_trigger(self, name: str) -> list[Fault]:
        """The faults with this trigger that the release is known to have, or that are still open."""
        return [each for each in self._faults if name in each.triggers and (each.is_open or each.id in self._certain)]

    def matching(self, finding: Finding, triggers: Collection[str], strategy: str = f"{MIRRORED}-2") -> list[Fault]:
        """The faults with the finding's symptom and one of its triggers, or else those of ordinary training.

        A fault of strategies explains nothing on one device.
        """
        parsed = parse_strategy(strategy)
        used = {*triggers, Law(parsed.law).feature} if parsed.law else set(triggers)
        alike = [
            each
            for each in self._faults
            if _shows(each, finding) and (parsed.kind != SINGLE or each.shows_on_one_device)
        ]
        # A law can break for many reasons, so it is not enough by itself. Sparse gradients are a cause, though.
        telling = used if parsed.law == Law.DENSE else set(triggers)
        named = [each for each in alike if _is_triggered(each, used, telling)]
        if finding.trigger:
            return [each for each in named if each.parts]
        ordinary = [each for each in alike if not each.triggers]
        return named or [each for each in ordinary if each.id in self._certain] or ordinary


def _is_triggered(fault: Fault, used: set[str], telling: set[str]) -> bool:
    """An alternative with a part needs all its triggers. For any other, one telling trigger is enough."""
    return any(
        used.issuperset(needed) or (telling.intersection(needed) and set(needed).isdisjoint(fault.parts))
        for needed in fault.alternatives or [fault.triggers]
        if needed
    )


def _shows(fault: Fault, finding: Finding) -> bool:
    kind, pattern = family_of(finding)
    patterns = [other for each, other in fault.symptoms if each is kind]
    if kind is Kind.CRASHED:
        return any(is_same_error(each, pattern) for each in patterns)
    # A pattern such as "summed, not averaged" depends on the optimizer, so it is needed only without a trigger.
    if not fault.triggers:
        return pattern in patterns
    return any(variety_of(Finding(kind, "", pattern=each)) == variety_of(finding) for each in patterns)


def _may_have(release: str, fault: Fault) -> bool:
    try:
        return fault.may_hold(release)
    except StackError:  # a build may call itself anything
        return False
