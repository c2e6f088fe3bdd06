"""The one place that says how devices are set up on JAX, and how each distribution is built.

It says so as Python source, which a training runs and `distbench repro` writes into its script. The source may use the
modules in `MODULES`. No statement lets JAX look for a cluster or a TPU by itself, since both query a metadata server.
"""

from distbench.core.strategies import BATCH_AXIS, MIRRORED, MODEL_AXIS, MULTIWORKER, SHARDED, SINGLE, TPU, Strategy

MODULES = ("functools", "importlib.util", "os", "re", "jax", "keras")

# On GPUs JAX always communicates through NCCL, and it offers no other choice.
COMMUNICATION = {MIRRORED: {"nccl": "NCCL"}, MULTIWORKER: {"nccl": "NCCL"}}

KINDS = (SINGLE, MIRRORED, MULTIWORKER, SHARDED, TPU)

# It needs `addresses`, with a HOST:PORT for each process, this process's index in `worker`, and that of its device on
# its machine in `own_device`. Left alone, the coordinator would listen on every interface, and gloo on the address of
# the machine's name. Releases that do not know "deactivate" look for nothing if every argument is given.
JOIN_CLUSTER = [
    'xla = importlib.import_module("jaxlib._jax" if importlib.util.find_spec("jaxlib._jax") else "jaxlib.xla_extension")',  # noqa: E501
    'own_host = addresses[worker].rpartition(":")[0].strip("[]")',
    "xla.make_gloo_tcp_collectives = functools.partial(xla.make_gloo_tcp_collectives, hostname=own_host)",
    'jax.config.update("jax_cpu_collectives_implementation", "gloo")',
    'no_detection = {"cluster_detection_method": "deactivate", "coordinator_bind_address": addresses[0]}',
    "join = functools.partial(jax.distributed.initialize, local_device_ids=[own_device], **no_detection)",
    "jax.distributed.initialize = join",
    "keras.distribution.initialize(addresses[0], len(addresses), worker)",
]

# It needs the built `distribution`, and makes Keras take each process's input as that process's part of every batch.
# Releases without the public switch accept nothing but a tf.data.Dataset while they know of other processes.
FEED_OWN_PARTS = [
    'switch = "auto_shard_dataset" if hasattr(distribution, "auto_shard_dataset") else "_is_multi_process"',
    "setattr(distribution, switch, False)",
]


def use_platform(platform: str) -> list[str]:
    """The statements that make JAX use "cuda" or "tpu", and nothing else but the CPU."""
    return [f'jax.config.update("jax_platforms", "{platform},cpu")']


def use_cpu(strategy: Strategy) -> list[str]:
    """The statements that hide any accelerator, and divide the CPU into as many devices as this process needs."""
    flag = f"--xla_force_host_platform_device_count={strategy.replicas // strategy.workers}"
    return [
        'jax.config.update("jax_platforms", "cpu")',
        f'os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {flag}"',
    ]


def set_up_script_devices(strategy: Strategy, *, on_gpus: bool) -> list[str]:
    """The statements that set up the devices in a standalone script, whose processes all run on one machine."""
    if strategy.kind == TPU:
        return use_platform("tpu")
    lines = use_platform("cuda") if on_gpus else use_cpu(strategy)
    if strategy.kind == MULTIWORKER:
        lines += [f"own_device = {'worker' if on_gpus else 0}", *JOIN_CLUSTER]
    return lines


def build_strategy(strategy: Strategy) -> str:
    """The expression for `keras.distribution.set_distribution`. For `sharded-AxB` it needs `lay_out`'s statements."""
    if strategy.kind == SINGLE:
        return "None"
    if strategy.kind == SHARDED:
        # Early releases take the mesh as an argument too, and later ones ignore it.
        return (
            f'keras.distribution.ModelParallel(device_mesh=mesh, layout_map=layout_map, batch_dim_name="{BATCH_AXIS}")'
        )
    if strategy.kind == MIRRORED:
        return f"keras.distribution.DataParallel(devices=keras.distribution.list_devices()[:{strategy.replicas}])"
    return "keras.distribution.DataParallel()"


def lay_out(strategy: Strategy) -> list[str]:
    """The statements that make the `mesh` and the `layout_map` of `sharded-AxB` from the dict `layout`."""
    shape = (strategy.replicas // strategy.model_parts, strategy.model_parts)
    devices = f"keras.distribution.list_devices()[:{strategy.replicas}]"
    return [
        f'mesh = keras.distribution.DeviceMesh({shape}, ["{BATCH_AXIS}", "{MODEL_AXIS}"], {devices})',
        "layout_map = keras.distribution.LayoutMap(mesh)",
        "layout_map.update({key: tuple(axes) for key, axes in layout.items()})",
    ]


def default_layout(strategy: Strategy) -> str:
    """The expression for the layout of a workload that has none, given a `model` that was built on one device.

    It splits the last axis of every kernel and embedding that the model axis divides.
    """
    return (
        f'{{f"^{{re.escape(each.path)}}$": (None,) * (len(each.shape) - 1) + ("{MODEL_AXIS}",) '
        f"for each in model.trainable_weights if len(each.shape) > 1 and each.shape[-1] % {strategy.model_parts} == 0}}"
    )
