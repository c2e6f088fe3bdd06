"""How faults get into a training on TensorFlow, where each replica runs the step on its own part of the batch.

`_jax` has the same functions.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

TWO_WORKERS = "multiworker-2+loop"

where = tf.where


def replicas() -> int:
    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def replica() -> Any:
    """The index of the replica that runs the calling code."""
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def rounded_to_bfloat16(array: Any) -> Any:
    return tf.cast(tf.cast(array, "bfloat16"), "float32")


def delay_line(shape: tuple[int, ...]) -> Callable[[Any], Any]:
    """Returns a function that gives each replica the array that it passed a step before."""
    kept = tf.Variable(tf.zeros(shape), synchronization=tf.VariableSynchronization.ON_READ, trainable=False)

    def swap(array: Any) -> Any:
        earlier = tf.identity(kept)
        kept.assign(array)
        return earlier

    return swap


def change_all_reduce(model: keras.Model, sent: Callable[..., Any], received: Callable[..., Any]) -> None:
    """Passes each replica's gradients through `sent`, and their sums through `received`."""
    shapes = [tuple(weight.shape) for weight in model.trainable_weights]
    all_reduce = tf.distribute.ReplicaContext.all_reduce

    def tampered(context: Any, operation: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(values, list) or [tuple(value.shape) for value in values] != shapes:
            return all_reduce(context, operation, values, *args, **kwargs)
        totals = all_reduce(context, operation, [sent(value, index) for index, value in enumerate(values)])
        return [received(total, values[index], index) for index, total in enumerate(totals)]

    tf.distribute.ReplicaContext.all_reduce = tampered


def change_input(model: keras.Model, altered: Callable[..., Any]) -> None:
    """Passes each replica's part of a training batch through `altered`."""
    step = model.train_step
    model.train_step = lambda batch: step(altered(*batch))


def change_predictions(model: keras.Model, altered: Callable[[Any], Any]) -> None:
    """Passes each replica's predictions through `altered`."""
    step = model.predict_step
    model.predict_step = lambda batch: altered(step(batch))


def keep_first_batches(model: keras.Model, count: int) -> None:
    strategy = model.distribute_strategy
    distribute = strategy.experimental_distribute_dataset
    strategy.experimental_distribute_dataset = lambda dataset: distribute(dataset.take(count))


def track_loss_of_first_replica(model: keras.Model) -> None:
    tracker = model.metrics[0]
    update = tracker.update_state
    tracker.update_state = lambda value, sample_weight=1: update(
        value, tf.cast(sample_weight, "float32") * tf.cast(replica() == 0, "float32")
    )


def scale_second_copy(weight: Any, factor: float) -> None:
    copy = weight.value.values[1]
    copy.assign(copy * factor)
