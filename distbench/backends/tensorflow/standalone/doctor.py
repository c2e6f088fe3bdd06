"""TensorFlow's part of `backends/standalone/doctor.py`."""

from __future__ import annotations

from typing import Any


def load(question: dict[str, Any]) -> Any:
    import tensorflow as tf

    return tf


def survey(tf: Any, packages: dict[str, str]) -> dict[str, Any]:
    """Returns TensorFlow's versions and the number of GPUs."""
    build = tf.sysconfig.get_build_info()
    facts = {
        "TensorFlow": tf.__version__,
        "CUDA": build.get("cuda_version") if tf.test.is_built_with_cuda() else "this TensorFlow is built without it",
        "cuDNN": build.get("cudnn_version"),
    }
    return {"facts": facts, "gpus": len(tf.config.list_physical_devices("GPU"))}


def use_only(tf: Any, devices: list[str]) -> None:
    """Hides all other GPUs, so that a broken one cannot spoil this test. The visible ones are then numbered from 0.

    For CPU devices, it hides every GPU and divides the CPU into enough logical devices.
    """
    tf.config.set_soft_device_placement(False)
    indices = [int(name.partition(":")[2]) for name in devices]
    if devices[0].startswith("GPU"):
        gpus = tf.config.list_physical_devices("GPU")
        tf.config.set_visible_devices([gpus[index] for index in indices], "GPU")
        for index in indices:
            tf.config.experimental.set_memory_growth(gpus[index], True)
        return
    tf.config.set_visible_devices([], "GPU")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * (max(indices) + 1))


def square(tf: Any, question: dict[str, Any], matrix: Any) -> Any:
    """Multiplies the matrix by itself on the question's device."""
    use_only(tf, question["devices"])
    with tf.device(question["visible_as"][0]):
        variable = tf.Variable(matrix)
        variable.assign(tf.matmul(variable, variable))
    return variable.numpy()


def all_reduce(tf: Any, question: dict[str, Any], parts: Any, rounds: int) -> list[Any]:
    """Gives each replica of the question's strategy a row of `parts`, and returns every replica's sums."""
    use_only(tf, question["devices"])
    strategy = eval(question["strategy"], {"tf": tf})
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(parts[context.replica_id_in_sync_group])
    )

    def add_up(value: Any) -> Any:
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(value))

    step = tf.function(lambda given: strategy.run(add_up, args=(given,)), autograph=False)
    return [each.numpy() for _ in range(rounds) for each in strategy.experimental_local_results(step(values))]
