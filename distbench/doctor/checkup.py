"""Runs the doctor's tests, each in a fresh process of the user's Python and under a timeout."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from distbench.doctor.facts import machine_facts
from distbench.errors import DistbenchError
from distbench.measure.worker import end_session
from distbench.sources import PACKAGE
from distbench.stacks.machine import expects_gpu
from distbench.train.failures import describe_exit
from distbench.train.protocol import SETUP_SECONDS

_SCRIPT = PACKAGE / "train" / "standalone" / "checkup.py"
_POLL_SECONDS = 0.05

# None is MirroredStrategy's own choice. The first that works is recommended, and the later ones are slower.
NCCL = "NcclAllReduce"
OPERATIONS = (None, NCCL, "HierarchicalCopyAllReduce", "ReductionToOneDevice")


class Result(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WRONG = "wrong"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True)
class Test:
    """Of one device alone, or of an all-reduce over several."""

    devices: tuple[str, ...]
    operation: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    result: Result = Result.SKIPPED
    detail: str = ""

    @property
    def name(self) -> str:
        if len(self.devices) == 1:
            return f"{self.devices[0]} alone"
        settings = "".join(f" and {name}={value}" for name, value in self.variables.items())
        return f"all-reduce with {self.operation or 'the default'}{settings}"

    @property
    def failed(self) -> bool:
        return self.result not in (Result.OK, Result.SKIPPED)


@dataclass(frozen=True)
class Checkup:
    facts: dict[str, str]
    tests: list[Test]
    problem: str = ""
    """What is wrong before any test."""

    @property
    def healthy(self) -> bool:
        return not self.problem and not any(test.failed for test in self.tests)

    @property
    def working(self) -> Test | None:
        """The first that passed, among those with the most devices."""
        passed = (test for test in self.tests if test.result is Result.OK)
        return max(passed, key=lambda test: len(test.devices), default=None)


@dataclass(frozen=True)
class Doctor:
    python: str
    environment: Mapping[str, str]
    timeout: float
    log: Path
    announce: Callable[[str], None]

    def examine(self) -> Checkup:
        survey = self._ask({}, {})
        if "facts" not in survey:
            why = survey.get("error") or survey.get("hung")
            if str(why).startswith("ModuleNotFoundError"):
                raise DistbenchError(
                    f"{self.python} cannot import TensorFlow ({why}); give --python the one that you train with, "
                    "or --stack a version"
                )
            return Checkup(machine_facts(), [], f"TensorFlow cannot list its devices: {why}")
        facts = {name: str(value) for name, value in survey["facts"].items() if value} | machine_facts()
        devices = [f"GPU:{index}" for index in range(survey["gpus"])] or ["CPU:0", "CPU:1"]
        unseen = expects_gpu() and not survey["gpus"]
        problem = "nvidia-smi lists a GPU, but TensorFlow sees none; install tensorflow[and-cuda]" if unseen else ""
        alone = [self._run(Test((device,))) for device in devices]
        sound = tuple(test.devices[0] for test in alone if not test.failed)
        return Checkup(facts, [*alone, *self._all_reduces(sound)], problem)

    def _all_reduces(self, devices: tuple[str, ...]) -> Iterator[Test]:
        for operation in OPERATIONS if len(devices) > 1 else ():
            test = Test(devices, operation)
            if operation == NCCL and devices[0].startswith("CPU"):
                yield replace(test, detail="NCCL has no CPU kernel")
                continue
            yield (test := self._run(test))
            if operation == NCCL and test.failed:  # direct copies between GPUs are what an IOMMU breaks
                yield self._run(Test(devices, operation, {"NCCL_P2P_DISABLE": "1"}))

    def _run(self, test: Test) -> Test:
        self.announce(f"testing {test.name}")
        answer = self._ask({"devices": test.devices, "operation": test.operation}, test.variables)
        for key, result in {"hung": Result.HUNG, "error": Result.CRASHED, "wrong": Result.WRONG}.items():
            if key in answer:
                return replace(test, result=result, detail=answer[key])
        return replace(test, result=Result.OK)

    def _ask(self, question: dict[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="distbench-") as folder, self.log.open("a") as log:
            answer = Path(folder, "answer")
            try:
                process = subprocess.Popen(
                    [self.python, _SCRIPT, answer, json.dumps(question)],
                    env={**self.environment, **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise DistbenchError(f"cannot run {self.python}: {error.strerror}") from None
            try:
                deadline = time.monotonic() + SETUP_SECONDS
                while process.poll() is None and not answer.exists() and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)  # importing has its own allowance
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return {"hung": f"no answer in {self.timeout:g} s"}
            finally:
                end_session(process)
            text = answer.read_text() if answer.exists() else ""
            return dict(json.loads(text)) if text else {"error": describe_exit(status)}
