"""What a failure's fields say about its cause, and when a native crash counts."""

import errno
import signal

import pytest

from distbench.backends import DEFAULT_BACKEND
from distbench.core.failures import Failure, FailureKind, OutsideCause, Phase, Signal, exit_signal, outside_causes
from distbench.measure.crashes import REPEATS_AFTER_A_CRASH, repeat_after_native_crash
from distbench.runtime.protocol import Reply


def crash(reason="a reason", phase=Phase.FIT, **fields):
    return Failure(FailureKind.CRASHED, phase, 1, reason, **fields)


def framework_error(name, message=""):
    return type(name, (Exception,), {})(message)


@pytest.mark.parametrize(
    ("error", "causes"),
    [
        (ValueError("shapes differ"), set()),
        (MemoryError(), {"memory"}),
        (PermissionError("no"), {"files"}),
        (OSError(errno.ENOSPC, "No space left on device"), {"files", "disk full"}),
        (framework_error("ResourceExhaustedError"), {"memory"}),
        (framework_error("UnavailableError"), {"network"}),
        (framework_error("UnknownError", "FileNotFoundError: [Errno 2] raised in a generator"), {"files"}),
    ],
)
def test_an_exception_points_to_its_outside_causes(error, causes):
    assert set(outside_causes(error, DEFAULT_BACKEND.error_markers)) == causes


@pytest.mark.parametrize(
    ("failure", "facts"),
    [
        (crash(signal=exit_signal(-signal.SIGKILL)), {"was_killed", "may_be_caused_by_machine"}),
        (crash(signal=exit_signal(-signal.SIGTERM)), {"was_killed"}),
        (crash(signal=exit_signal(-signal.SIGSEGV)), {"is_native_crash"}),
        (crash(signal=exit_signal(-signal.SIGABRT)), {"is_native_crash", "lost_a_worker"}),
        (crash(signal=exit_signal(int(signal.SIGSEGV))), set()),
        (crash(phase=Phase.DATA), {"may_be_caused_by_machine"}),
        (crash(outside_causes=(OutsideCause.NETWORK,)), {"lost_a_worker"}),
        (crash("the process died of SIGSEGV"), set()),
    ],
)
def test_the_fields_decide_and_not_the_sentence(failure, facts):
    names = ("was_killed", "is_native_crash", "lost_a_worker", "may_be_caused_by_machine")
    assert {name for name in names if getattr(failure, name)} == facts


SEGFAULT, ERROR, TRAINED = Reply(failure=crash(signal=Signal.SEGV)), Reply(failure=crash()), Reply("trained")


@pytest.mark.parametrize(
    ("replies", "rare_crash"),
    [
        ([TRAINED], None),
        ([ERROR], None),
        ([SEGFAULT, TRAINED, SEGFAULT], None),
        ([SEGFAULT, ERROR], None),
        ([SEGFAULT, *[TRAINED] * REPEATS_AFTER_A_CRASH], SEGFAULT.failure),
    ],
)
def test_a_native_crash_is_rare_only_if_every_repeat_gets_through(replies, rare_crash):
    first, *later = replies
    assert repeat_after_native_crash(first, lambda: later.pop(0)) == (replies[-1], rare_crash)
    assert later == []
