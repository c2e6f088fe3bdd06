"""Describes an exception in a worker: where in the user's code it arose, on which input, and who is to blame."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from distbench.backends import active_backend
from distbench.core.errors import WorkloadError
from distbench.core.failures import Failure, FailureKind, Phase, describe_exception, outside_causes, without_values
from distbench.runtime.process.callers import FRAMEWORK_PACKAGES, is_users
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.workload import Workload

# AutoGraph and TensorFlow's executor give the frames of traced code in their messages, in the form of a traceback's.
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+), in (\S+)')
_PHASES_WITH_A_BATCH = (
    Phase.FIT,
    Phase.RESTARTED_STEPS,
    Phase.UNAIDED_FIT,
    Phase.EVALUATE,
    Phase.EVALUATE_ON_ONE_DEVICE,
    Phase.TIMING,
    Phase.REAL_INPUT,
)
_MOST_INPUTS = 3
_MISSING_FILE = ("No such file or directory", "File not found")
# Unlike an ImportError or a TypeError, these do not come from a name or an argument that a release has dropped.
_PLAIN_ERRORS = (ValueError, LookupError, ArithmeticError)


def crash_of(error: BaseException, heartbeat: Heartbeat, *, own_workload: bool) -> Failure:
    """The failure for an exception. Only a user's own workload gets a frame and its inputs."""
    detail = without_values("".join(traceback.format_exception(error)))
    failure = replace(
        heartbeat.failure(FailureKind.CRASHED, describe_exception(error), detail),
        message=describe_exception(error, for_reading=True),
        error_type=type(error).__name__,
        outside_causes=outside_causes(error, active_backend().error_markers),
    )
    if not own_workload:
        return failure
    own = [f"{Path(path).name}:{line} in {name}" for path, line, name in _FRAME.findall(detail) if _is_own(path)]
    has_batch = failure.phase in _PHASES_WITH_A_BATCH
    return replace(
        failure,
        frame=own[-1] if own else heartbeat.model_line if has_batch else "",
        inputs=_inputs_concerned(heartbeat.inputs, failure.reason) if has_batch else "",
        is_mistake=_is_mistake(error, failure),
    )


def _is_own(path: str) -> bool:
    return Path(path).is_absolute() and is_users(path) and not Path(path).name.startswith("__autograph_generated")


def _is_mistake(error: BaseException, failure: Failure) -> bool:
    """Whether no release is likely to be to blame. An error that the user's code raises on purpose may be about one."""
    frames = traceback.extract_tb(error.__traceback__)
    in_own_code = _is_own(frames[-1].filename)
    if isinstance(error, NameError | AttributeError):
        return in_own_code and (isinstance(error, NameError) or isinstance(error.obj, Workload))
    is_missing_file = isinstance(error, FileNotFoundError) or any(each in failure.reason for each in _MISSING_FILE)
    if isinstance(error, WorkloadError) or (
        is_missing_file and failure.phase in (Phase.SCRIPT, Phase.DATA, Phase.MODEL)
    ):
        return True
    on_purpose = in_own_code and (frames[-1].line or "").startswith("raise")
    in_framework = any(set(Path(each.filename).parts) & FRAMEWORK_PACKAGES for each in frames)
    return failure.phase == Phase.DATA and isinstance(error, _PLAIN_ERRORS) and not (on_purpose or in_framework)


def _inputs_concerned(inputs: Sequence[tuple[str, str, str]], message: str) -> str:
    """Describes the inputs that the message mentions, by their key or by an unusual dtype, or else the first few."""
    words = set(re.findall(r"\w+", message))

    def is_mentioned(name: str, dtype: str) -> bool:
        return bool(words & {*re.findall(r"'(\w+)'", name), *({dtype} & {"string", "bool"})})

    chosen = [each for each in inputs if is_mentioned(*each[:2])] or inputs
    more = [f"{len(chosen) - _MOST_INPUTS} more"] if len(chosen) > _MOST_INPUTS else []
    return " and ".join([*(f"{name} is {dtype} {shape}" for name, dtype, shape in chosen[:_MOST_INPUTS]), *more])
