"""JAX, as `distbench.runtime` sees it."""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np

from distbench.backends.framework import Distribution, Framework, Inputs, Neutraliser, ScriptSetUp, StandIns, Variable
from distbench.backends.jax import devices, randomness
from distbench.backends.jax.inputs import NumPyInputs
from distbench.backends.jax.neutraliser import JaxNeutraliser, JaxWatcher
from distbench.backends.jax.variables import JaxVariable
from distbench.core.schema import Devices
from distbench.core.strategies import Strategy, WorkerSlot
from distbench.system.shadow import Shadow


class Jax(Framework):
    version = jax.__version__
    keras_version = keras.__version__

    def __init__(self) -> None:
        self._addresses: Sequence[str] = ()
        self._scratch = Path()
        self._with_tf_data = importlib.util.find_spec("tensorflow") is not None
        self.inputs = _tf_data_inputs() if self._with_tf_data else NumPyInputs()
        # Whatever a workload calls, JAX must not look for a cluster.
        jax.distributed.initialize = functools.partial(
            jax.distributed.initialize, cluster_detection_method="deactivate"
        )

    def join_cluster(self, addresses: Sequence[str], worker: int) -> None:
        self._addresses = addresses
        np.random.seed()  # forked workers would otherwise draw alike, which separate programs do not

    def set_up_devices(
        self, strategy: Strategy, worker: int, slot: WorkerSlot | None
    ) -> tuple[Devices, Callable[[], Distribution]]:
        if self._with_tf_data:
            from distbench.backends.tensorflow.inputs import run_only_tf_data

            run_only_tf_data()
        return devices.set_up(strategy, self._addresses, worker, slot)

    def prepare_for_training(self, scratch: Path) -> None:
        self._scratch = scratch

    def prepare_for_comparing(self, *, is_reference: bool) -> None:
        # TensorFloat-32 rounds like float16 on the GPUs that have it, which float32 twins would not show.
        if jax.default_backend() == "gpu":
            jax.config.update("jax_default_matmul_precision", "highest")

    def prepare_for_script(self, shadow: Shadow) -> StandIns:
        if not self._with_tf_data:
            return []
        from distbench.backends.tensorflow import redirecting, stand_ins

        stand_ins.refuse_cluster_resolvers()
        return redirecting.redirections(shadow)

    def stand_ins(self, set_up: ScriptSetUp) -> StandIns:
        """While the script sets its training up, it sees one device, as it does in the reference."""
        found: StandIns = [
            *((each, lambda *_, **__: 1) for each in (jax.device_count, jax.local_device_count, jax.process_count)),
            *((each, lambda *_, **__: jax.local_devices()[:1]) for each in (jax.devices, jax.local_devices)),
            (jax.process_index, lambda *_, **__: 0),
            (jax.distributed.initialize, lambda *_, **__: None),
        ]
        if self._with_tf_data:
            from distbench.backends.tensorflow.stand_ins import stand_ins

            found += stand_ins(set_up)
        return found

    def watch_steps(self, model: Any, note: Callable[..., None]) -> list[None] | None:
        traces: list[None] = []
        train_step = model.train_step

        def watched_step(state: Any, data: Any) -> Any:
            traces.append(None)
            jax.debug.callback(note, *jax.tree_util.tree_leaves(data))
            return train_step(state, data)

        vars(model).update(train_step=watched_step, train_function=None)
        return traces

    def wait_for_notes(self) -> None:
        jax.effects_barrier()

    def variable(self, keras_variable: Any) -> Variable | None:
        return None if keras_variable.dtype == "bool" else JaxVariable(keras_variable)

    def optimizer_variables(self, optimizer: Any) -> list[Any]:
        return list(optimizer.variables)

    def numpy_initializers(self, seed: int) -> AbstractContextManager[None]:
        return randomness.numpy_initializers(seed)

    @contextlib.contextmanager
    def watching_draws(self) -> Iterator[set[str]]:
        with randomness.watching_draws() as drawn, contextlib.ExitStack() as of_tf_data:
            if self._with_tf_data:
                from distbench.backends.tensorflow.randomness import watching_draws

                of_tf_data.enter_context(watching_draws(drawn, shuffles=True))
            yield drawn

    def new_neutraliser(self, *, for_other_stacks: bool) -> Neutraliser:
        return JaxNeutraliser() if for_other_stacks else JaxWatcher()


def _tf_data_inputs() -> Inputs:
    """Keras on JAX takes a tf.data.Dataset too, so a stack that has TensorFlow reads and replays input with it."""
    from distbench.backends.tensorflow.inputs import TensorFlowInputs

    return TensorFlowInputs()
