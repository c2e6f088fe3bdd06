"""Which records can be carried at all, and whether a first look at another stack gives the very figures of one."""

from dataclasses import replace

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.failures import FailureKind
from distbench.core.schema import Record, StackInfo, Trial
from distbench.core.stack_names import KERAS, Stack
from distbench.store.serialization import dumps


def can_be_carried(record: Record) -> bool:
    """A record can be carried if it says what it executed, and neither the machine nor chance had a hand in it."""
    by_chance = any(each.kind is FailureKind.HUNG or each.may_be_caused_by_machine for each in record.failures)
    return bool(record.executed) and not (by_chance or record.rare_crash)


def can_be_repeated(record: Record) -> bool:
    """Whether a first look could show all that may have changed.

    It could not in the parts to blame for a fault, or in the memory of a user's own case.
    """
    return not (record.culprits or record.own_file)


def is_same_minor(one: str | None, other: str | None) -> bool:
    """Whether two versions of Keras differ in no more than their patch. None stands for a version that is not named."""
    return len({Version(each).release[:2] if each else None for each in (one, other)}) == 1


def is_worth_a_look(record: Record, stack: Stack) -> bool:
    """Whether a first look at the stack is likely to save time, if it is compared with this record.

    A look spares the twins and the restarts, but no tracing or compiling. Where those take most of the time, it pays
    only if it nearly always repeats, which it does not from one minor release to another.
    """
    if stack.source or is_same_minor(stack.keras, record.stack.keras):
        return True
    return backend_of(stack.backend).has_cheap_looks and not (record.parts or record.equalities)


def repeats(look: Record, record: Record) -> bool:
    """Whether the two agree in every stored digit of all that a first look measures."""
    return dumps(_seen_at_first_look(look, record)) == dumps(_seen_at_first_look(record, record))


def _seen_at_first_look(record: Record, like: Record) -> Record:
    """The record without twins, restarts, timings or tracebacks, and with the time and place of the record `like`."""
    return replace(
        record,
        stack=like.stack,
        measured_at=like.measured_at,
        failure=record.failure and replace(record.failure, detail=""),
        reference_failure=record.reference_failure and replace(record.reference_failure, detail=""),
        exact=_whole_trainings(record.exact),
        as_written=_whole_trainings(record.as_written),
        for_other_stacks=_whole_trainings(record.for_other_stacks),
        split=None,
        coupling=None,
        timing=None,
        reference_timing=None,
        rough_step_seconds=0.0,
        executed="",
        graphs=(),
        carried=None,
    )


def _whole_trainings(trial: Trial | None) -> Trial | None:
    if trial is None:
        return None
    marks = tuple(replace(mark, noise=0.0) for mark in trial.reference.marks)
    return Trial(replace(trial.reference, twins=(), marks=marks), trial.run)


def beside_keras(stack: StackInfo) -> tuple[str, dict[str, str]]:
    """The Python and the other packages, which must be the same wherever a result is carried."""
    return stack.python, {name: version for name, version in stack.packages.items() if name != KERAS}
