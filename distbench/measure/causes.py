"""Tells a failure that says little about the stack, and is worth trying again."""

import re

from distbench.records.schema import Failure

# After a native crash, a job has to get through this many times in a row. Each of the hundreds of cases in a check
# would otherwise be a chance to block it by bad luck.
REPEATS_AFTER_A_CRASH = 3

_OUTSIDE_CAUSE = re.compile(
    r"SIGKILL|MemoryError|ResourceExhausted|bad_alloc|OSError|\[Errno |(NotFound|PermissionDenied|DataLoss)Error"
)
_KILLED = re.compile(r"the process (was killed by|died of) SIG(KILL|TERM|HUP|INT|USR2)")
_NATIVE = re.compile(r"the process died of SIG(SEGV|BUS|ABRT|ILL|FPE|TRAP)")
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
_NETWORK = re.compile(r"(Unavailable|DeadlineExceeded|Aborted|Cancelled)Error|SIGABRT|Could not start gRPC server")


def lost_touch(failure: Failure | None) -> bool:
    """How a worker fails when another is gone, or the network between them. TensorFlow may also abort it."""
    return failure is not None and failure.kind == "crashed" and bool(_NETWORK.search(failure.reason))


def was_killed(failure: Failure) -> bool:
    return failure.kind == "crashed" and bool(_KILLED.match(failure.reason))


def died_natively(failure: Failure) -> bool:
    """In compiled code, where a race can strike once in a thousand trainings, on any release."""
    return failure.kind == "crashed" and bool(_NATIVE.match(failure.reason))


def found_disk_full(failure: Failure) -> bool:
    return failure.kind == "crashed" and bool(_DISK_FULL.search(failure.reason))


def has_outside_cause(failure: Failure | None) -> bool:
    """Whether it may be down to memory or files, and so to other processes, rather than to the stack."""
    if failure is None or failure.kind != "crashed":
        return False
    return failure.phase in ("import", "data()") or bool(_OUTSIDE_CAUSE.search(failure.reason))
