"""Tells a reproducible crash in native code, such as a segmentation fault, from one that happened by chance."""

from collections.abc import Callable

from distbench.core.failures import Failure
from distbench.runtime.protocol import Reply
from distbench.runtime.tasks import Result

# After a native crash, a job has to succeed this many times in a row for the crash to count as chance. Without repeats,
# any of the hundreds of cases in a check could block it by bad luck.
REPEATS_AFTER_A_CRASH = 3


def repeat_after_native_crash(
    reply: Reply[Result], run_again: Callable[[], Reply[Result]]
) -> tuple[Reply[Result], Failure | None]:
    """Returns the reply that counts, and the native crash of the first reply if it never came back.

    A reply without a native crash counts as it is. Otherwise the first repeat that fails counts, or else the last.
    """
    crash = reply.failure
    if crash is None or not crash.is_native_crash:
        return reply, None
    for _ in range(REPEATS_AFTER_A_CRASH):
        if (reply := run_again()).failure:
            return reply, None
    return reply, crash
