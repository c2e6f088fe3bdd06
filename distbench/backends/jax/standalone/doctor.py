"""JAX's part of `backends/standalone/doctor.py`."""

from __future__ import annotations

import os
from typing import Any


def load(question: dict[str, Any]) -> Any:
    """Imports JAX and sets up its devices. Only the question's own statements can make it look beyond the CPU."""
    os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    for name in ("JAX_PLATFORM_NAME", "JAX_NUM_CPU_DEVICES"):
        os.environ.pop(name, None)
    if not os.environ.get("DISTBENCH_TPU"):
        os.environ["TPU_LOAD_LIBRARY"] = "0"  # Keras may import a TensorFlow that would open the TPU
    import jax

    exec("\n".join(question["set_up"]), {"jax": jax, "os": os})
    if gpus := [name.partition(":")[2] for name in question["devices"] if name.startswith("GPU")]:
        jax.config.update("jax_cuda_visible_devices", ",".join(gpus))  # a broken one must not spoil this test
    if len(question["devices"]) > 1:
        import keras  # noqa: F401  (its import does not count towards the timeout)
    return jax


def survey(jax: Any, packages: dict[str, str]) -> dict[str, Any]:
    """Returns JAX's versions and the numbers of GPUs and TPU cores."""

    def version_of(prefix: str, suffix: str = "") -> str | None:
        return next(
            (each for name, each in packages.items() if name.startswith(prefix) and name.endswith(suffix)), None
        )

    facts = {
        "JAX": jax.__version__,
        "jaxlib": packages.get("jaxlib"),
        "CUDA plugin": version_of("jax-cuda", "plugin") or version_of("jax_cuda", "plugin") or "not installed",
        "CUDA": version_of("nvidia-cuda-runtime"),
        "cuDNN": version_of("nvidia-cudnn"),
        "libtpu": version_of("libtpu"),
    }
    try:
        platforms = [each.platform for each in jax.local_devices()]
    except RuntimeError as error:
        if "cuda" not in jax.config.jax_platforms:
            raise
        platforms, facts["CUDA error"] = [], " ".join(str(error).split())[:300]
    return {"facts": facts, "gpus": platforms.count("gpu"), "tpus": platforms.count("tpu")}


def square(jax: Any, question: dict[str, Any], matrix: Any) -> Any:
    """Multiplies the matrix by itself on the question's device."""
    placed = jax.device_put(matrix, jax.local_devices()[int(question["visible_as"][0].partition(":")[2])])
    return jax.device_get(placed @ placed)


def all_reduce(jax: Any, question: dict[str, Any], parts: Any, rounds: int) -> list[Any]:
    """Gives each device of the question's distribution a row of `parts`, and returns every device's sums."""
    import keras

    distribution = eval(question["strategy"], {"keras": keras})
    values = keras.distribution.distribute_tensor(jax.numpy.asarray(parts), distribution.get_data_layout(parts.shape))
    on_every_device = jax.sharding.NamedSharding(values.sharding.mesh, jax.sharding.PartitionSpec())
    add_up = jax.jit(lambda rows: rows.sum(axis=0), out_shardings=on_every_device)
    return [jax.device_get(shard.data) for _ in range(rounds) for shard in add_up(values).addressable_shards]
