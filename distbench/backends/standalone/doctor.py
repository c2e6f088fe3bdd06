"""Runs one test of `distbench doctor`.

Usage: doctor.py ANSWER-FILE QUESTION BACKEND-SCRIPT. The question is a JSON object, and the answer is written to the
file as JSON. The backend's script defines `load`, `survey`, `square` and `all_reduce`, which do the framework's part.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import platform
import runpy
import signal
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# How many values an all-reduce sums, which is enough to be sent in several chunks. They are small whole numbers, since
# those add up exactly in float32.
VALUES = 1 << 18
ROUNDS = 3


def compare(results: list[Any], expected: Any) -> dict[str, Any]:
    """Describes the first result that differs from the expected array. It returns an empty dict if none does."""
    for result in results:
        wrong = result != expected
        if wrong.any():
            example = f"{result[wrong][0]:g} for {expected[wrong][0]:g}"
            return {"wrong": f"{int(wrong.sum()):,} of {wrong.size:,} values are wrong, such as {example}"}
    return {}


def survey(backend: SimpleNamespace, framework: Any) -> dict[str, Any]:
    """Returns the installed versions and the number of accelerators."""
    packages = {str(each.metadata["Name"]).lower(): each.version for each in importlib.metadata.distributions()}
    found: dict[str, Any] = backend.survey(framework, packages)
    nccl = next((version for name, version in packages.items() if name.startswith("nvidia-nccl")), None)
    facts = {"Python": platform.python_version(), "Keras": packages.get("keras"), **found["facts"], "NCCL": nccl}
    return {**found, "facts": facts}


def answer(question: dict[str, Any], answer_file: Path, backend: SimpleNamespace) -> dict[str, Any]:
    """Runs the test that the question asks for. A question without devices asks for the `survey`."""
    framework = backend.load(question)
    answer_file.touch()  # the host's timeout starts here
    if not question["devices"]:
        return survey(backend, framework)
    import numpy as np

    random = np.random.RandomState(0)
    if len(question["devices"]) == 1:
        matrix = random.randint(8, size=(256, 256)).astype("float32")
        return compare([backend.square(framework, question, matrix)], matrix @ matrix)
    parts = random.randint(1, 100, size=(len(question["devices"]), VALUES)).astype("float32")
    return compare(backend.all_reduce(framework, question, parts, ROUNDS), parts.sum(axis=0))


def main() -> None:
    with contextlib.suppress(AttributeError):  # on Linux, die with the parent
        import ctypes

        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
    answer_file = Path(sys.argv[1])
    try:
        result = answer(json.loads(sys.argv[2]), answer_file, SimpleNamespace(**runpy.run_path(sys.argv[3])))
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"}
    answer_file.write_text(json.dumps(result))
    os._exit(0)


if __name__ == "__main__":
    main()
