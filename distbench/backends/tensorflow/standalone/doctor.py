"""Runs one test of `distbench doctor`.

Usage: doctor.py ANSWER-FILE QUESTION. The question is a JSON object, and the answer is written to the file as JSON.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Any

# How many values an all-reduce sums, which is enough to be sent in several chunks. They are small whole numbers, since
# those add up exactly in float32.
VALUES = 1 << 18
ROUNDS = 3


def survey(tf: Any) -> dict[str, Any]:
    """Returns the installed versions and the number of GPUs."""
    build = tf.sysconfig.get_build_info()
    packages = {str(each.metadata["Name"]).lower(): each.version for each in importlib.metadata.distributions()}
    facts = {
        "Python": platform.python_version(),
        "TensorFlow": tf.__version__,
        "Keras": packages.get("keras"),
        "CUDA": build.get("cuda_version") if tf.test.is_built_with_cuda() else "this TensorFlow is built without it",
        "cuDNN": build.get("cudnn_version"),
        "NCCL": next((version for name, version in packages.items() if name.startswith("nvidia-nccl")), None),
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


def compute_alone(tf: Any, device: str) -> dict[str, Any]:
    """Tests one device by multiplying two matrices on it."""
    import numpy as np

    matrix = np.random.RandomState(0).randint(8, size=(256, 256)).astype("float32")
    with tf.device(device):
        variable = tf.Variable(matrix)
        variable.assign(tf.matmul(variable, variable))
    return compare([variable.numpy()], matrix @ matrix)


def all_reduce(tf: Any, strategy_code: str) -> dict[str, Any]:
    """Tests an all-reduce under the strategy that `strategy_code` builds."""
    import numpy as np

    strategy = eval(strategy_code, {"tf": tf})
    parts = np.random.RandomState(0).randint(1, 100, size=(strategy.num_replicas_in_sync, VALUES)).astype("float32")
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(parts[context.replica_id_in_sync_group])
    )

    def add_up(value: Any) -> Any:
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(value))

    step = tf.function(lambda given: strategy.run(add_up, args=(given,)), autograph=False)
    sums = [each.numpy() for _ in range(ROUNDS) for each in strategy.experimental_local_results(step(values))]
    return compare(sums, parts.sum(axis=0))


def compare(results: list[Any], expected: Any) -> dict[str, Any]:
    """Describes the first result that differs from the expected array. It returns an empty dict if none does."""
    for result in results:
        wrong = result != expected
        if wrong.any():
            example = f"{result[wrong][0]:g} for {expected[wrong][0]:g}"
            return {"wrong": f"{int(wrong.sum()):,} of {wrong.size:,} values are wrong, such as {example}"}
    return {}


def answer(question: dict[str, Any], answer_file: Path) -> dict[str, Any]:
    """Runs the test that the question asks for. An empty question asks for the `survey`."""
    import tensorflow as tf

    answer_file.touch()  # the host's timeout starts here
    if not question:
        return survey(tf)
    use_only(tf, question["devices"])
    if len(question["devices"]) == 1:
        return compute_alone(tf, question["visible_as"][0])
    return all_reduce(tf, question["strategy"])


def main() -> None:
    with contextlib.suppress(AttributeError):  # on Linux, die with the parent
        import ctypes

        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
    answer_file = Path(sys.argv[1])
    try:
        result = answer(json.loads(sys.argv[2]), answer_file)
    except Exception as error:
        result = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"}
    answer_file.write_text(json.dumps(result))
    os._exit(0)


if __name__ == "__main__":
    main()
