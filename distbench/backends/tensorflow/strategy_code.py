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
    PARAMETER_SERVER,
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

_START_SERVERS = """\
def start_servers(workers):
    # The workers and the parameter server run in this process. Their ports accept connections from its network.
    import socket

    os.environ["no_grpc_proxy"] = "127.0.0.1"
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(2 + workers)]
    chief, ps, *others = [f"127.0.0.1:{each.getsockname()[1]}" for each in listeners]
    for each in listeners:
        each.close()
    cluster = tf.train.ClusterSpec({"chief": [chief], "ps": [ps], "worker": others})
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.inter_op_parallelism_threads = max(os.cpu_count(), 2 + workers)  # the servers share these threads
    for job, index in [("ps", 0), *(("worker", index) for index in range(workers))]:
        tf.distribute.Server(cluster, job, index, protocol="grpc", config=config)
    return tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, rpc_layer="grpc")
"""

# It turns `step`, a tf.function, into a function that runs it on a free worker of `strategy` and waits for its result.
_ON_A_WORKER = """\
def on_a_worker(strategy, step):
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)

    def scheduled(batch):
        result = coordinator.schedule(step, args=(batch,))
        coordinator.join()
        return result.fetch()

    return scheduled
"""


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
    PARAMETER_SERVER: lambda strategy, devices: (
        f"tf.distribute.ParameterServerStrategy(start_servers({strategy.replicas}))"
    ),
    TPU: lambda _, devices: "tf.distribute.TPUStrategy(resolver)",
}


def build_strategy(strategy: Strategy, devices: Sequence[str]) -> str:
    """The expression that builds the strategy. It may use the names that `set_up_script_devices` defines."""
    return _BUILDERS[strategy.kind](strategy, devices)


def use_cpu(strategy: Strategy) -> list[str]:
    """The statements that hide any GPU, and divide the CPU into as many logical devices as this process needs.

    A parameter server's workers have a device each, so for them the statements define how they are started and used.
    """
    lines = ['tf.config.set_visible_devices([], "GPU")']
    if strategy.kind == PARAMETER_SERVER:
        return [*lines, _START_SERVERS, _ON_A_WORKER]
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
    if not on_gpus or strategy.kind == PARAMETER_SERVER:
        return use_cpu(strategy)
    if strategy.workers == 1:
        return []
    own_index = 'json.loads(os.environ["TF_CONFIG"])["task"]["index"]'
    return [f'tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[{own_index}], "GPU")']
