"""Runs the doctor's tests, each in a fresh process of the user's Python and under a timeout."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from distbench.backends import BACKENDS, DEFAULT_BACKEND, backend_of, require_measured
from distbench.backends.base import Backend
from distbench.core.errors import DistbenchError
from distbench.core.failures import describe_exit
from distbench.core.strategies import MIRRORED, ONE_DEVICE, SINGLE, TPU, TPU_VARIABLE, Strategy
from distbench.diagnose.doctor.facts import machine_facts
from distbench.project.backend_choice import BACKEND_VARIABLE, Origin, users_backend
from distbench.runtime.protocol import SETUP_SECONDS
from distbench.system.machine import expects_gpu
from distbench.system.paths import PACKAGE
from distbench.system.processes import end_session

_POLL_SECONDS = 0.05
_SCRIPT = PACKAGE / "backends" / "standalone" / "doctor.py"


class Result(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WRONG = "wrong"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True)
class Test:
    """A test of one device alone, or of an all-reduce over several devices, with its result."""

    backend: Backend
    devices: tuple[str, ...]
    communication: str = ""
    """The variant of `mirrored` that it tests. Without one, the framework chooses."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Extra environment variables for the test's process."""
    result: Result = Result.SKIPPED
    detail: str = ""

    @property
    def operation(self) -> str | None:
        """The framework's own name for the all-reduce."""
        return self.backend.communication[MIRRORED].get(self.communication)

    @property
    def on_gpus(self) -> bool:
        return self.devices[0].startswith("GPU")

    @property
    def set_up_code(self) -> list[str]:
        """The code that makes the framework see the tested devices."""
        kind, _, last = self.devices[-1].partition(":")
        strategy = Strategy(TPU) if kind == "TPU" else Strategy(MIRRORED, int(last) + 1)
        return self.backend.device_set_up_code(strategy, on_gpus=self.on_gpus)

    def strategy_code(self, devices: Sequence[str]) -> str:
        """The code that builds the tested strategy on devices with these names."""
        kind = ONE_DEVICE if len(devices) == 1 and not self.backend.runs_one_program else MIRRORED
        return self.backend.strategy_code(Strategy(kind, len(devices), communication=self.communication), devices)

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
    """All that the doctor found: facts about the machine and the environment, and the results of the tests."""

    backend: Backend
    facts: dict[str, str]
    tests: list[Test]
    problem: str = ""
    """A problem that was found before any test ran, such as a GPU that the framework cannot see."""

    @property
    def healthy(self) -> bool:
        return not self.problem and not any(test.failed for test in self.tests)

    @property
    def working(self) -> Test | None:
        """The test to recommend: of those that passed with the most devices, the first."""
        passed = (test for test in self.tests if test.result is Result.OK)
        return max(passed, key=lambda test: len(test.devices), default=None)


def users_backends() -> list[Backend]:
    """The backend that the user's settings choose, or all with the default first if they choose none.

    Keras itself writes the default into keras.json, so there it is no choice.
    """
    require_measured(choice := users_backend())
    if not choice or (choice.origin is Origin.CONFIG_FILE and choice.name == DEFAULT_BACKEND.name):
        return list(BACKENDS)
    return [backend_of(choice.name)]


@dataclass(frozen=True)
class Doctor:
    """Tests the devices that `python` sees. `timeout` is the seconds that a test may take after its imports."""

    backend: Backend
    python: str
    environment: Mapping[str, str]
    timeout: float
    log: Path
    announce: Callable[[str], None]

    def examine(self, fallbacks: Sequence[Backend] = ()) -> Checkup:
        """Lists the devices, tests each one alone, and then tests all-reduces over those that passed.

        If `python` lacks the backend, the first of `fallbacks` that it has is tested instead.
        """
        backend, title = self.backend, self.backend.title
        strategy = Strategy(TPU if self.environment.get(TPU_VARIABLE) == "local" else SINGLE)
        set_up = backend.device_set_up_code(strategy, on_gpus=expects_gpu())
        survey = self._run_script({"devices": [], "set_up": set_up}, {})
        if "facts" not in survey:
            why = survey.get("error") or survey.get("hung")
            if str(why).startswith("ModuleNotFoundError"):
                for other in fallbacks:
                    with contextlib.suppress(DistbenchError):
                        return replace(self, backend=other).examine()
                raise DistbenchError(
                    f"{self.python} cannot import {title} ({why}); give --python the one that you train with, "
                    f"set {BACKEND_VARIABLE} to the backend that you use, or give --stack a version"
                )
            return Checkup(backend, machine_facts(), [], f"{title} cannot list its devices: {why}")
        facts = {name: str(value) for name, value in survey["facts"].items() if value} | machine_facts()
        kind, count = ("TPU", survey["tpus"]) if survey.get("tpus") else ("GPU", survey["gpus"])
        devices = [f"{kind}:{index}" for index in range(count)] or ["CPU:0", "CPU:1"]
        problem = ""
        if expects_gpu() and not count:
            build = backend.package(linux_x86=True, gpu=True, tpu="")
            problem = f"nvidia-smi lists a GPU, but {title} sees none; install {build}"
        alone = [self._run(Test(backend, (device,))) for device in devices]
        working_devices = tuple(test.devices[0] for test in alone if not test.failed)
        return Checkup(backend, facts, [*alone, *self._all_reduces(working_devices)], problem)

    def _all_reduces(self, devices: tuple[str, ...]) -> Iterator[Test]:
        """Tests each kind of all-reduce.

        The default comes first and the slowest last, since the first that works is recommended.
        """
        if len(devices) < 2:
            return
        default, choices = Test(self.backend, devices), ["", *self.backend.communication[MIRRORED]]
        if choices == ["", "nccl"]:  # The framework offers no choice, so NCCL is its default on GPUs.
            choices = ["nccl" if default.on_gpus else ""]
        for communication in choices:
            test = replace(default, communication=communication)
            if communication == "nccl" and not test.on_gpus:
                yield replace(test, detail="NCCL has no CPU kernel")
                continue
            yield (done := self._run(test))
            if communication == "nccl" and done.failed:
                # An IOMMU can break direct copies between GPUs, so NCCL is tried again without them.
                yield self._run(replace(test, variables={"NCCL_P2P_DISABLE": "1"}))

    def _run(self, test: Test) -> Test:
        self.announce(f"testing {test.name}")
        # The script hides the other GPUs, so that those of the test are numbered from 0.
        visible_as = [f"GPU:{index}" if name.startswith("GPU") else name for index, name in enumerate(test.devices)]
        request = {
            "devices": test.devices,
            "operation": test.operation,
            "visible_as": visible_as,
            "set_up": test.set_up_code,
            "strategy": test.strategy_code(visible_as),
        }
        answer = self._run_script(request, test.variables)
        for key, result in {"hung": Result.HUNG, "error": Result.CRASHED, "wrong": Result.WRONG}.items():
            if key in answer:
                return replace(test, result=result, detail=answer[key])
        return replace(test, result=Result.OK)

    def _run_script(self, request: dict[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
        """Runs the doctor's script, and returns its answer. A request without devices asks for facts and devices.

        If the script hangs or dies, the result has the key "hung" or "error" instead.
        """
        with tempfile.TemporaryDirectory(prefix="distbench-") as folder, self.log.open("a") as log:
            answer = Path(folder, "answer")
            try:
                process = subprocess.Popen(
                    [self.python, _SCRIPT, answer, json.dumps(request), self.backend.doctor_script],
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
                    time.sleep(_POLL_SECONDS)  # The imports have their own time limit.
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return {"hung": f"no answer in {self.timeout:g} s"}
            finally:
                end_session(process)
            text = answer.read_text() if answer.exists() else ""
            return dict(json.loads(text)) if text else {"error": describe_exit(status)}
