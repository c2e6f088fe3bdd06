"""One-line reasons for exceptions and dead processes."""

import re
import signal

from distbench.errors import DistbenchError

_MAX_REASON = 500


def without_values(text: str) -> str:
    """An error may print whole tensors, which bury its message and may be the user's data."""
    return re.sub(r"(?s), numpy=\s*array\(.*?\)>", ">", text)


def describe_exception(error: BaseException) -> str:
    if isinstance(error, DistbenchError):
        return str(error)
    text = re.sub(r"\x1b\[[0-9;]*m", "", without_values(str(error)))
    # TensorFlow puts a traceback ahead of its message, and Keras a list of arguments after it.
    text = text.partition("Arguments received by")[0]
    text = re.sub(r'(?m)^\s*File "[^\n]*, line \d+[^\n]*(\n {4,}\S[^\n]*)?', "", text)
    text = " ".join(text.split())
    if len(text) > _MAX_REASON:
        text = f"{text[: _MAX_REASON // 2].rpartition(' ')[0]} ... {text[-_MAX_REASON // 2 :].partition(' ')[2]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def describe_exit(code: int | None) -> str:
    if code is None or code >= 0:
        return f"the process ended with status {code} before it had finished"
    if code == -signal.SIGKILL:
        return "the process was killed by SIGKILL, as happens when the machine runs out of memory"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"the process died of {name}"
