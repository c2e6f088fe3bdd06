"""What the host needs to know about TensorFlow."""

import importlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from distbench.backends.base import Backend, ReproTemplates
from distbench.backends.framework import Framework
from distbench.backends.tensorflow import strategy_code
from distbench.backends.tensorflow.file_functions import FILE_FUNCTIONS
from distbench.core.failures import OutsideCause
from distbench.core.strategies import Strategy
from distbench.project.backend_choice import backend_variables

# The version of the measuring method: all that `distbench.runtime`, this backend, `distbench.datasets` and the
# defaults of `Workload` contribute to a record. Give it any new value when a change alters what is measured, and
# leave it alone otherwise, since every stored record is then measured again. tests/training/test_method.py holds it
# to that. Its present value is the one that the first release's records have.
METHOD_VERSION = "76fa0cc8a1fdbc9a"

_KERAS_2_VARIABLE = "TF_USE_LEGACY_KERAS"
_HERE = Path(__file__).parent

# For each Python that not all releases from 2.12 on have wheels for: the first release that has, or the last.
_FIRST_WITH_WHEELS = {(3, 12): (2, 16), (3, 13): (2, 20), (3, 14): (2, 22)}
_LAST_WITH_WHEELS = {(3, 9): (2, 20)}

# The TPU build requires a libtpu of its own, which is published on this page.
_LIBTPU_PAGE = "https://storage.googleapis.com/libtpu-tf-releases/index.html"

# The names that the repro templates define at the top level. See `ReproTemplates.reserved_names`.
_TEMPLATE_NAMES = """
    STRATEGY ONE_DEVICE batched build train evaluate with_weights_of finish show run watch figures not_finite
    movement model expected observed name wrong lost gap length trained one other apart weight variable first others
    is_worse last_step stepped normalize module cpu resolver said start_servers on_a_worker
"""


class TensorFlowBackend(Backend):
    name = "tensorflow"
    title = "TensorFlow"
    runs_one_program = False
    has_cheap_looks = True
    method_version = METHOD_VERSION
    error_markers = {
        OutsideCause.MEMORY: ("ResourceExhausted",),
        OutsideCause.FILES: ("NotFoundError", "PermissionDeniedError", "DataLossError"),
        OutsideCause.NETWORK: (
            "UnavailableError",
            "DeadlineExceededError",
            "AbortedError",
            "CancelledError",
            "Could not start gRPC server",
        ),
    }
    cleared_variables = (_KERAS_2_VARIABLE, "TF_CONFIG")
    file_functions = FILE_FUNCTIONS
    communication = strategy_code.COMMUNICATION
    repro = ReproTemplates(_HERE / "templates", frozenset(_TEMPLATE_NAMES.split()), ("import tensorflow as tf",))
    doctor_script = _HERE / "standalone" / "doctor.py"
    commit_script = "import tensorflow as tf; print(tf.version.GIT_VERSION)"
    commit_address = "https://github.com/tensorflow/tensorflow/commit/"

    def package(self, *, linux_x86: bool, gpu: bool, tpu: str) -> str:
        if not linux_x86:
            return "tensorflow"  # tensorflow-cpu has no wheels for Arm
        if tpu == "local":
            return "tensorflow-tpu"
        return "tensorflow[and-cuda]" if gpu else "tensorflow-cpu"

    def is_package(self, distribution: str) -> bool:
        return bool(re.fullmatch(r"(tensorflow|tf-nightly)(-(cpu|gpu|tpu|aarch64|macos|intel|rocm))?", distribution))

    def has_wheel(self, release: tuple[int, ...], python: tuple[int, ...]) -> bool:
        first = max((since for each, since in _FIRST_WITH_WHEELS.items() if each <= python), default=(0, 0))
        last = min((until for each, until in _LAST_WITH_WHEELS.items() if each >= python), default=release[:2])
        return first <= release[:2] <= last

    def wheel_pages(self, distribution: str) -> tuple[str, ...]:
        return (_LIBTPU_PAGE,) if distribution.endswith("-tpu") else ()

    def search_paths(self, packages: Path) -> dict[str, list[Path]]:
        """Some releases, such as 2.16.1, do not find the libraries and the assembler in their own CUDA wheels."""
        return {
            "LD_LIBRARY_PATH": sorted(packages.glob("nvidia/*/lib")),
            "PATH": sorted(each.parent for each in packages.glob("nvidia/*/bin/ptxas")),
        }

    def environment(self, *, keras_2: bool) -> dict[str, str]:
        return backend_variables(self.name) | ({_KERAS_2_VARIABLE: "1"} if keras_2 else {})

    def keras_set_up_code(self, *, keras_2: bool) -> list[str]:
        if keras_2:
            return [f'os.environ["{_KERAS_2_VARIABLE}"] = "1"', 'sys.modules["keras"] = __import__("tf_keras")']
        return [f'os.environ["KERAS_BACKEND"] = "{self.name}"']

    def device_set_up_code(self, strategy: Strategy, *, on_gpus: bool) -> list[str]:
        return strategy_code.set_up_script_devices(strategy, on_gpus=on_gpus)

    def strategy_code(self, strategy: Strategy, devices: Sequence[str]) -> str:
        return strategy_code.build_strategy(strategy, devices)

    def load(self) -> Framework:
        """Imports Keras and TensorFlow.

        In a Keras 2 stack, `import keras` gives tf_keras from here on, so that the same workloads run unchanged.
        """
        if os.environ.get(_KERAS_2_VARIABLE) == "1":
            sys.modules["keras"] = importlib.import_module("tf_keras")
        from distbench.backends.tensorflow.framework import TensorFlow

        return TensorFlow()
