"""ParameterServerStrategy in lockstep: each worker in turn takes a whole batch, while the others wait.

Left to themselves, the workers would race, and no two trainings would agree.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from distbench.backends import keras_compat
from distbench.backends.framework import StepFunction
from distbench.backends.tensorflow.distribution import TensorFlowDistribution
from distbench.backends.tensorflow.inputs import TensorFlowInputs
from distbench.core.strategies import Strategy

# The arguments of fit() and evaluate() whose content a DatasetCreator holds.
_REPLACED_ARGUMENTS = ("y", "sample_weight", "batch_size", "validation_batch_size")
_DEFAULT_BATCH_SIZE = 32


class ParameterServerDistribution(TensorFlowDistribution):
    def __init__(
        self, settings: Strategy, strategy: Any, on_a_worker: Callable[[Any, StepFunction], StepFunction]
    ) -> None:
        """`on_a_worker` is the function of that name in `strategy_code`."""
        super().__init__(settings, strategy)
        self._on_a_worker = on_a_worker
        self._steps = 0
        self._take_turns(tf.distribute.coordinator.ClusterCoordinator(strategy)._cluster.closure_queue)

    def _take_turns(self, queue: Any) -> None:
        """Gives the steps to the workers in turn, through the queues by which each is told to create its resources.

        The coordinator would choose any free worker. A restarted step could then miss the worker that got it wrong.
        """
        put = queue.put

        def put_in_turn(closure: Any, tag: int | None = None) -> None:
            if tag is None:
                tag = self._steps % self.replicas
                self._steps += 1
                with queue._queue_lock:
                    queue.inflight_closure_count += 1  # so that join() waits for it
            put(closure, tag)

        queue.put = put_in_turn

    @property
    def replicas(self) -> int:
        return self._settings.replicas

    def synchronise(self) -> None:
        """There is nothing to wait for, since every step has been waited for."""

    def distribute_dataset(self, dataset: Any) -> Any:
        """The coordinator reads each batch and sends it with the step, so that the order is that of one device."""
        self._steps = 0
        return dataset

    def loop_step(self, model: Any, own_step: StepFunction | None, parts: int) -> StepFunction:
        return self._on_a_worker(self._strategy, super().loop_step(model, own_step, parts))

    def feed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Keras 2 documents a DatasetCreator and a number of steps for this strategy. Keras 3 has nothing like it."""
        self._steps = 0
        if not hasattr(getattr(keras.utils, "experimental", None), "DatasetCreator"):
            return arguments
        fed = {name: value for name, value in arguments.items() if name not in _REPLACED_ARGUMENTS}
        source = arguments["x"]
        if "batch_size" in arguments:
            source = tuple(arguments[name] for name in ("x", "y", "sample_weight") if name in arguments)
        batch_size = arguments.get("batch_size")
        steps_name = "steps_per_epoch" if "epochs" in arguments else "steps"
        fed["x"], fed[steps_name] = _in_turns(source, batch_size, fed.get(steps_name), fed.get("epochs", 1))
        if (held_out := arguments.get("validation_data")) is not None:
            fed["validation_data"], fed["validation_steps"] = _in_turns(
                held_out, arguments.get("validation_batch_size") or batch_size, fed.get("validation_steps"), 1
            )
        return fed


def _in_turns(source: Any, batch_size: int | None, steps: int | None, epochs: int) -> tuple[Any, int]:
    """Returns a DatasetCreator that gives the next batch to whichever worker asks, and the steps of an epoch.

    Each worker would otherwise read the input from its beginning. `source` is a tuple of arrays, a batched dataset or a
    Sequence.
    """
    if isinstance(source, keras_compat.PyDataset):  # Keras starts it again in each epoch
        batches = [source[index] for index in range(len(source))][:steps]
    else:
        if isinstance(source, tuple):
            source = tf.data.Dataset.from_tensor_slices(source).batch(batch_size or _DEFAULT_BATCH_SIZE)
        batches = list(source.take(steps * epochs if steps else -1).as_numpy_iterator())
    signature = TensorFlowInputs().dataset_of_batches(batches, endless=False).element_spec
    specs = tf.nest.flatten(signature)
    # Batches may differ in shape, so they are stored serialized. A generator would make the workers wait for Python's
    # lock, which the coordinator sometimes holds while it waits for them.
    stored = [[tf.io.serialize_tensor(array).numpy() for array in tf.nest.flatten(batch)] for batch in batches]
    shared = iter(tf.data.Dataset.from_tensor_slices(tf.constant(stored)).repeat())

    def next_batch(_: Any) -> Any:
        serialized = shared.get_next()
        arrays = [
            tf.ensure_shape(tf.io.parse_tensor(serialized[index], spec.dtype), spec.shape)
            for index, spec in enumerate(specs)
        ]
        return tf.nest.pack_sequence_as(signature, arrays)

    def dataset_of_worker(context: Any) -> Any:
        # A worker that read ahead would take another's batch.
        options = tf.data.Options()
        options.autotune.enabled = options.experimental_optimization.inject_prefetch = False
        return tf.data.Dataset.range(1).repeat().map(next_batch).with_options(options)

    input_options = tf.distribute.InputOptions(
        experimental_fetch_to_device=False, experimental_per_replica_buffer_size=0
    )
    return keras.utils.experimental.DatasetCreator(dataset_of_worker, input_options), steps or len(batches)
