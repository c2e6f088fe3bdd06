"""Why a job did not finish, as it is stored in a record."""

import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from distbench.core.errors import DistbenchError

_MAX_REASON_LENGTH = 500

_WRAPPING = re.compile(
    "|".join(
        [
            r"Graph execution error:",
            r"Detected at node \S+ defined at \(most recent call last\):( <stack traces unavailable>)?",
            r"\d+ root error\(s\) found\. \(0\) [A-Z_]+:",
            r"(\(1\) [A-Z_]+:|\d+ successful operations\.).*",  # the other replicas' errors
            r"\{\{function_node \S+\}\}|\[\[\S*(node \S+)?\]\]",
            r"(?<=allowed values): [\w, ]+|; NodeDef: .*?(?=\[Op:|$)| name: ?$",  # an operation's whole definition
        ]
    )
)


class FailureKind(StrEnum):
    CRASHED = "crashed"
    HUNG = "hung"
    SKIPPED = "skipped"


class Phase(StrEnum):
    """What a worker was doing. The names appear in reports."""

    START_UP = "start-up"
    IMPORT = "import"
    SCRIPT = "the script"
    DATA = "data()"
    MODEL = "model()"
    FIT = "fit"
    RESTARTED_STEPS = "restarted steps"
    UNAIDED_FIT = "fit without distbench's help"
    EVALUATE = "evaluate"
    EVALUATE_ON_ONE_DEVICE = "evaluate on one device"
    AFTER_FIT = "after_fit()"
    MUST_EQUAL = "must_equal()"
    TIMING = "timing"
    REAL_INPUT = "fit on the real input"
    MEMORY = "watching memory"
    RESTORING = "restoring a saved model"


class Signal(StrEnum):
    """The signals that distbench tells apart. They are stored by name, since their numbers vary between systems."""

    KILL = "SIGKILL"
    TERM = "SIGTERM"
    HUP = "SIGHUP"
    INT = "SIGINT"
    USR2 = "SIGUSR2"
    STOP = "SIGSTOP"
    SEGV = "SIGSEGV"
    BUS = "SIGBUS"
    ABRT = "SIGABRT"
    ILL = "SIGILL"
    FPE = "SIGFPE"
    TRAP = "SIGTRAP"


_SENT_FROM_OUTSIDE = (Signal.KILL, Signal.TERM, Signal.HUP, Signal.INT, Signal.USR2)
_RAISED_BY_NATIVE_CODE = (Signal.SEGV, Signal.BUS, Signal.ABRT, Signal.ILL, Signal.FPE, Signal.TRAP)


class OutsideCause(StrEnum):
    """Something other than the stack that an exception points to."""

    MEMORY = "memory"
    FILES = "files"
    DISK_FULL = "disk full"
    NETWORK = "network"


ErrorMarkers = Mapping[OutsideCause, tuple[str, ...]]
"""For each outside cause, the names of exception classes and the phrases in a message that point to it."""

_PYTHON_MARKERS: ErrorMarkers = {
    OutsideCause.MEMORY: ("MemoryError", "bad_alloc", "SIGKILL"),
    OutsideCause.FILES: ("OSError", "[Errno ", "FileNotFoundError", "ModuleNotFoundError"),
    OutsideCause.DISK_FULL: ("No space left on device", "Disk quota exceeded"),
}


@dataclass(frozen=True, slots=True)
class Failure:
    """A crash, a hang or a skip, with the place in the job at which it happened."""

    kind: FailureKind
    phase: str
    """A `Phase`, or the name of the job's task if the watchdog itself was lost."""
    step: int | None
    reason: str
    """One line for people to read. Code decides by the other fields."""
    detail: str = ""
    """The traceback, or the stack of every thread."""
    worker: int | None = None
    """In a training with several workers: the one that failed, was stopped, or had made the least progress."""
    signal: Signal | None = None
    """The signal that ended or stopped the process."""
    error_type: str | None = None
    """The name of the exception's class."""
    outside_causes: tuple[OutsideCause, ...] = ()
    message: str = ""
    """The `reason` of an exception, made `readable` before it was shortened. Faults are told apart by the `reason`."""
    frame: str = ""
    """The line of the user's own code that is nearest to the error, such as "model.py:12 in call"."""
    inputs: str = ""
    """The parts of the batch that the error concerns, each with its dtype and shape."""
    is_mistake: bool = False
    """Whether the error looks like the workload's own, as an undefined name or a missing file does."""

    @property
    def was_killed(self) -> bool:
        """Whether a person, a scheduler or the kernel ended the process."""
        return self.signal in _SENT_FROM_OUTSIDE

    @property
    def is_native_crash(self) -> bool:
        """Whether the process died in compiled code, where a rare race can strike on any release."""
        return self.signal in _RAISED_BY_NATIVE_CODE

    @property
    def lost_a_worker(self) -> bool:
        """Whether it looks like the loss of another worker or of the network. A framework may then abort, too."""
        return self.signal is Signal.ABRT or OutsideCause.NETWORK in self.outside_causes

    @property
    def may_be_caused_by_machine(self) -> bool:
        """Whether the machine's memory or files may have caused the crash, in which case the stack is not to blame.

        Other processes share both, so such a crash may not happen again.
        """
        if self.kind != FailureKind.CRASHED:
            return False
        if self.phase in (Phase.IMPORT, Phase.DATA) or self.signal is Signal.KILL:
            return True
        return OutsideCause.MEMORY in self.outside_causes or OutsideCause.FILES in self.outside_causes


def without_values(text: str) -> str:
    """Removes the tensors that an error prints, since they bury its message and may be the user's data."""
    return re.sub(r"(?s), numpy=\s*array\(.*?\)>", ">", text)


def _clean_message(error: BaseException) -> str:
    """The error's message on one line, without colour codes, tensor values or tracebacks."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", without_values(str(error)))
    # TensorFlow puts a traceback ahead of its message, and Keras a list of arguments after it.
    text = text.partition("Arguments received by")[0]
    text = re.sub(r'(?m)^\s*File "[^\n]*, line \d+[^\n]*(\n {4,}\S[^\n]*)?', "", text)
    return " ".join(text.split())


def readable(message: str) -> str:
    """Removes from an error's message what the framework has wrapped it in, and all but the first replica's copy."""
    return " ".join(_WRAPPING.sub(" ", message).split())


def describe_exception(error: BaseException, *, for_reading: bool = False) -> str:
    """One line about an exception, for `Failure.reason` or `Failure.message`. A long message loses its middle."""
    if isinstance(error, DistbenchError):
        return str(error)
    text = readable(_clean_message(error)) if for_reading else _clean_message(error)
    if len(text) > _MAX_REASON_LENGTH:
        head, tail = text[: _MAX_REASON_LENGTH // 2], text[-_MAX_REASON_LENGTH // 2 :]
        text = f"{head.rpartition(' ')[0]} ... {tail.partition(' ')[2]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def outside_causes(error: BaseException, framework_markers: ErrorMarkers) -> tuple[OutsideCause, ...]:
    """The causes outside the stack that an exception points to.

    The message counts as well as the class, because a framework wraps other errors in its own and quotes them.
    """
    evidence = " ".join([*(each.__name__ for each in type(error).__mro__), _clean_message(error)])
    markers = [*_PYTHON_MARKERS.items(), *framework_markers.items()]
    return tuple(dict.fromkeys(cause for cause, texts in markers if any(text in evidence for text in texts)))


def exit_signal(exit_code: int | None) -> Signal | None:
    """The signal that ended a process, if it is one that distbench tells apart.

    Python reports such a process's exit code as the negative of the signal's number.
    """
    return next((each for each in Signal if exit_code == -signal.Signals[each]), None)


def describe_exit(exit_code: int | None) -> str:
    """One line about a process that ended before its job was done, for `Failure.reason`."""
    if exit_code is None or exit_code >= 0:
        return f"the process ended with status {exit_code} before it had finished"
    if exit_code == -signal.SIGKILL:
        return "the process was killed by SIGKILL, as happens when the machine runs out of memory"
    name = signal.Signals(-exit_code).name if -exit_code in set(signal.Signals) else f"signal {-exit_code}"
    return f"the process died of {name}"
