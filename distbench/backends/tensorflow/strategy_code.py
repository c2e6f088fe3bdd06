"""The one place that says how each TensorFlow strategy is built.

It says so as Python source. A training evaluates that source, `distbench repro` writes it into its script, and
`distbench doctor` tests it and recommends it. So a user is always shown the very code that was measured.
"""

import json
from collections.abc import Callable, Sequence

from distbench.core.strategies import (
    CENTRAL_STORAGE,
    MIRRORED,
    MULTIWORKER,
    ONE_DEVICE,
    SINGLE,
    TPU,
    TPU_VARIABLE,
    Strategy,
)

# Within each kind, the variants that are usually faster come first.
COMMUNICATION = {
    MIRRORED: {
        "nccl": "NcclAllReduce",
        "hierarchical": "HierarchicalCopyAllReduce",
        "reduce-to-one": "ReductionToOneDevice",
    },
    MULTIWORKER: {"nccl": "NCCL", "ring": "RING", "auto": "AUTO"},
}

CONNECT_TO_TPU = [
    f'resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=os.environ["{TPU_VARIABLE}"])',
    "tf.config.experimental_connect_to_cluster(resolver)",
    "tf.tpu.experimental.initialize_tpu_system(resolver)",
]


def _mirrored(strategy: Strategy, devices: Sequence[str]) -> str:
    arguments = json.dumps(devices)
    if strategy.communication:
        arguments += f", cross_device_ops=tf.distribute.{COMMUNICATION[MIRRORED][strategy.communication]}()"
    return f"tf.distribute.MirroredStrategy({arguments})"


def _multiworker(strategy: Strategy, devices: Sequence[str]) -> str:
    arguments = ""
    if strategy.communication:
        name = COMMUNICATION[MULTIWORKER][strategy.communication]
        choice = f"tf.distribute.experimental.CommunicationImplementation.{name}"
        arguments = f"communication_options=tf.distribute.experimental.CommunicationOptions(implementation={choice})"
    return f"tf.distribute.MultiWorkerMirroredStrategy({arguments})"


_BUILDERS: dict[str, Callable[[Strategy, Sequence[str]], str]] = {
    SINGLE: lambda _, devices: "tf.distribute.get_strategy()",
    ONE_DEVICE: lambda _, devices: f'tf.distribute.OneDeviceStrategy("{devices[0]}")',
    MIRRORED: _mirrored,
    MULTIWORKER: _multiworker,
    CENTRAL_STORAGE: lambda _, devices: (
        f'tf.distribute.experimental.CentralStorageStrategy({json.dumps(devices)}, "CPU:0")'
    ),
    TPU: lambda _, devices: "tf.distribute.TPUStrategy(resolver)",
}


def build_strategy(strategy: Strategy, devices: Sequence[str]) -> str:
    """The expression that builds the strategy. For a TPU it uses `resolver`, which `CONNECT_TO_TPU` defines."""
    return _BUILDERS[strategy.kind](strategy, devices)


def use_cpu(strategy: Strategy) -> list[str]:
    """The statements that hide any GPU, and divide the CPU into as many logical devices as this process needs."""
    lines = ['tf.config.set_visible_devices([], "GPU")']
    if strategy.kind != MULTIWORKER and (count := strategy.first_device + strategy.replicas) > 1:
        lines += [
            'cpu = tf.config.list_physical_devices("CPU")[0]',
            f"tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * {count})",
        ]
    return lines


def set_up_script_devices(strategy: Strategy, *, on_gpus: bool) -> list[str]:
    """The statements that set up the devices in a standalone script, whose workers all run on one machine."""
    if strategy.kind == TPU:
        return CONNECT_TO_TPU
    if not on_gpus:
        return use_cpu(strategy)
    if strategy.workers == 1:
        return []
    own_index = 'json.loads(os.environ["TF_CONFIG"])["task"]["index"]'
    return [f'tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[{own_index}], "GPU")']
