"""TensorFlow, as `distbench.runtime` sees it."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from distbench.backends import keras_compat
from distbench.backends.framework import Distribution, Framework, Neutraliser, ScriptSetUp, StandIns, Variable
from distbench.backends.tensorflow import (
    devices,
    graphs,
    patches,
    randomness,
    redirecting,
    stand_ins,
    uneven,
    variables,
)
from distbench.backends.tensorflow.inputs import TensorFlowInputs
from distbench.backends.tensorflow.neutraliser import TensorFlowNeutraliser
from distbench.core.schema import Devices
from distbench.core.strategies import Strategy, WorkerSlot
from distbench.system.shadow import Shadow


class TensorFlow(Framework):
    version = tf.__version__
    keras_version = keras.__version__
    inputs = TensorFlowInputs()

    def join_cluster(self, addresses: Sequence[str], worker: int) -> None:
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": worker}}
        os.environ["TF_CONFIG"] = json.dumps(config)

    def set_up_devices(
        self, strategy: Strategy, worker: int, slot: WorkerSlot | None
    ) -> tuple[Devices, Callable[[], Distribution]]:
        return devices.set_up(strategy, worker, slot)

    def prepare_for_training(self, scratch: Path) -> None:
        patches.disable_autotuning()
        patches.keep_generated_code_in(scratch)

    def prepare_for_comparing(self, *, is_reference: bool) -> None:
        # TensorFloat-32 rounds like float16 on the GPUs that have it, which float32 twins would not show.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        if is_reference:
            patches.cache_array_datasets()

    def prepare_for_script(self, shadow: Shadow) -> StandIns:
        stand_ins.refuse_cluster_resolvers()
        return redirecting.redirections(shadow)

    def stand_ins(self, set_up: ScriptSetUp) -> StandIns:
        return stand_ins.stand_ins(set_up)

    def watch_steps(self, model: Any, note: Callable[..., None]) -> list[None] | None:
        if model.jit_compile or isinstance(model.distribute_strategy, tf.distribute.TPUStrategy):
            return None
        traces: list[None] = []
        train_step = model.train_step

        @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
        def watch(data: Any) -> None:
            traces.append(None)
            tf.numpy_function(note, [uneven.dense(each) for each in tf.nest.flatten(data) if each is not None], [])

        def watched_step(data: Any) -> Any:
            watch(data)
            return train_step(data)

        vars(model).update(train_step=watched_step, train_function=None)
        return traces

    def prepare_for_brief_look(self) -> list[str]:
        patches.read_batches_on_the_host()
        return graphs.watch_graphs()

    def variable(self, keras_variable: Any) -> Variable | None:
        return variables.numeric_variable(keras_variable)

    def optimizer_variables(self, optimizer: Any) -> list[Any]:
        return variables.optimizer_variables(optimizer)

    def has_sparse_gradients(self, model: Any, x: Any) -> bool:
        if type(model).call is keras.Model.call:
            return any(isinstance(each, keras.layers.Embedding) for each in keras_compat.layers(model))
        with tf.GradientTape() as tape:
            outputs = model(x, training=True)
        gradients = tape.gradient(outputs, model.trainable_weights)
        return any(isinstance(each, tf.IndexedSlices) for each in gradients)

    def dense(self, gradient: Any) -> Any:
        return tf.convert_to_tensor(gradient) if isinstance(gradient, tf.IndexedSlices) else gradient

    def numpy_initializers(self, seed: int) -> AbstractContextManager[None]:
        return randomness.numpy_initializers(seed)

    def watching_draws(self) -> AbstractContextManager[set[str]]:
        return randomness.watching_draws(set(), shuffles=True)

    def new_neutraliser(self, *, for_other_stacks: bool) -> Neutraliser:
        return TensorFlowNeutraliser()
