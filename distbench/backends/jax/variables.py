"""Reads and writes a variable whose value JAX has replicated or split over devices."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from distbench.backends.framework import Variable


class JaxVariable(Variable):
    """During fit() a Keras variable has a value only after a callback has asked for its `model`."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable

    def read_replicas(self) -> Iterator[Any]:
        is_short_float = self._variable.dtype in ("float16", "bfloat16")
        return (np.array(copy, "float32" if is_short_float else None) for copy in _copies(self._variable.value))

    def assign(self, value: Any) -> None:
        """Keeps the variable's sharding, right or wrong, and does not involve the other processes."""
        current = self._variable.value
        array = np.array(value, current.dtype)
        if isinstance(current, jax.Array) and len(current.sharding.device_set) > 1:
            array = jax.make_array_from_callback(array.shape, current.sharding, array.__getitem__)
        self._variable.assign(array)


def _copies(array: Any) -> Iterator[Any]:
    """Yields each whole copy that this process's devices hold. Reading the array itself would show only the first."""
    if not isinstance(array, jax.Array):
        yield array
    elif array.is_fully_replicated and len(array.sharding.addressable_devices) == 1:
        yield array.addressable_data(0)  # later releases cannot list the shards of an array that spans processes
    elif array.is_fully_replicated:
        # addressable_data() would give the first copy for every index.
        yield from (shard.data for shard in array.addressable_shards)
    elif not array.is_fully_addressable:
        yield multihost_utils.process_allgather(array, tiled=True)
    else:
        shards = array.addressable_shards
        for replica in sorted({shard.replica_id for shard in shards}):
            whole = np.empty(array.shape, array.dtype)
            for shard in shards:
                if shard.replica_id == replica:
                    whole[shard.index] = shard.data
            yield whole
