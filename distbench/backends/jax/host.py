"""What the host needs to know about JAX."""

from collections.abc import Sequence
from pathlib import Path

from distbench.backends.base import Backend
from distbench.backends.framework import Framework
from distbench.backends.jax import strategy_code
from distbench.backends.jax.repro import DOCTOR_SCRIPT, TEMPLATES
from distbench.backends.tensorflow.file_functions import FILE_FUNCTIONS
from distbench.core.failures import OutsideCause
from distbench.core.strategies import Strategy
from distbench.project.backend_choice import backend_variables

# The version of the measuring method on JAX. Raise it as TensorFlow's is raised, whenever a change alters what is
# measured.
METHOD_VERSION = "jax-1"

# For each Python that not all releases have wheels for: the first release that has, or the first that no longer has.
_FIRST_WITH_WHEELS: dict[tuple[int, ...], tuple[int, ...]] = {(3, 14): (0, 7, 1)}
_FIRST_WITHOUT_WHEELS: dict[tuple[int, ...], tuple[int, ...]] = {(3, 9): (0, 4, 31), (3, 10): (0, 7), (3, 11): (0, 11)}


class JaxBackend(Backend):
    name = "jax"
    title = "JAX"
    runs_one_program = True
    method_version = METHOD_VERSION
    error_markers = {
        OutsideCause.MEMORY: ("RESOURCE_EXHAUSTED",),
        OutsideCause.NETWORK: ("UNAVAILABLE", "DEADLINE_EXCEEDED", "Connection closed by peer", "Connection reset"),
    }
    # They would choose devices or a cluster, or take the compiling out of the compile time.
    cleared_variables = (
        "JAX_PLATFORM_NAME",
        "JAX_NUM_CPU_DEVICES",
        "JAX_COORDINATOR_ADDRESS",
        "JAX_COORDINATOR_BIND_ADDRESS",
        "JAX_LOCAL_DEVICE_IDS",
        "JAX_COMPILATION_CACHE_DIR",
        "TF_USE_LEGACY_KERAS",
    )
    file_functions = FILE_FUNCTIONS  # JAX reads no files itself, but TensorFlow may run beside it for tf.data
    communication = strategy_code.COMMUNICATION
    repro = TEMPLATES
    doctor_script = DOCTOR_SCRIPT
    companions = ("packaging", "scipy")
    commit_script = "import jaxlib.version as v; print(v._git_hash)"
    commit_address = "https://github.com/jax-ml/jax/commit/"

    def package(self, *, linux_x86: bool, gpu: bool, tpu: str) -> str:
        if tpu:
            return "jax[tpu]"
        return "jax[cuda12]" if gpu else "jax"

    def is_package(self, distribution: str) -> bool:
        return distribution == "jax"

    def has_wheel(self, release: tuple[int, ...], python: tuple[int, ...]) -> bool:
        first = max((since for each, since in _FIRST_WITH_WHEELS.items() if each <= python), default=(0,))
        end = min((until for each, until in _FIRST_WITHOUT_WHEELS.items() if each >= python), default=None)
        return first <= release and (end is None or release < end)

    def wheel_pages(self, distribution: str) -> tuple[str, ...]:
        return ()

    def search_paths(self, packages: Path) -> dict[str, list[Path]]:
        return {}

    def environment(self, *, keras_2: bool) -> dict[str, str]:
        """JAX gets the CPU alone until a training asks for more, so that it never looks for a TPU by itself.

        Without preallocation, two processes that take turns can share a GPU.
        """
        return backend_variables(self.name) | {"JAX_PLATFORMS": "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def keras_set_up_code(self, *, keras_2: bool) -> list[str]:
        return [f'os.environ["KERAS_BACKEND"] = "{self.name}"']

    def device_set_up_code(self, strategy: Strategy, *, on_gpus: bool) -> list[str]:
        return strategy_code.set_up_script_devices(strategy, on_gpus=on_gpus)

    def strategy_code(self, strategy: Strategy, devices: Sequence[str]) -> str:
        return strategy_code.build_strategy(strategy)

    def load(self) -> Framework:
        from distbench.backends.jax.framework import Jax

        return Jax()
