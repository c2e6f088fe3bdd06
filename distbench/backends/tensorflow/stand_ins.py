"""What a user's script gets in place of the strategies and devices that it would set up itself."""

from collections.abc import Callable
from typing import Any, NoReturn
from unittest import mock

import tensorflow as tf

from distbench.backends.framework import ScriptSetUp

_STRATEGIES = (
    *("MirroredStrategy", "MultiWorkerMirroredStrategy", "OneDeviceStrategy", "TPUStrategy"),
    *("ParameterServerStrategy", "CentralStorageStrategy", "get_strategy"),
)
_RESOLVERS = ("TPUClusterResolver", "GCEClusterResolver", "KubernetesClusterResolver", "SlurmClusterResolver")


class _CaseStrategy:
    """The case's strategy. While the script sets its training up, it has one replica.

    A batch size or a learning rate that is scaled by that number is then the same as in the reference.
    """

    def __init__(self, set_up: ScriptSetUp) -> None:
        self._set_up = set_up
        with set_up.scope():
            self._strategy = tf.distribute.get_strategy()

    def scope(self) -> Any:
        self._set_up.has_entered_scope = True
        return self._set_up.scope()

    @property
    def num_replicas_in_sync(self) -> int:
        return 1 if self._set_up.is_running else int(self._strategy.num_replicas_in_sync)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._strategy, name)


def stand_ins(set_up: ScriptSetUp) -> list[tuple[Any, Callable[..., Any]]]:
    """Implements `Framework.stand_ins`."""
    strategies = [
        getattr(home, name, None) for home in (tf.distribute, tf.distribute.experimental) for name in _STRATEGIES
    ]
    resolvers = [getattr(tf.distribute.cluster_resolver, name, None) for name in _RESOLVERS]
    resolvers.append(tf.distribute.cluster_resolver.TPUClusterResolver.connect)
    ignored = [
        *(tf.config.set_visible_devices, tf.config.set_logical_device_configuration),
        *(tf.config.experimental.set_memory_growth, tf.config.experimental_connect_to_cluster),
        tf.config.threading.set_inter_op_parallelism_threads,
        tf.config.threading.set_intra_op_parallelism_threads,
        tf.tpu.experimental.initialize_tpu_system,
    ]

    def first_devices(device_type: str | None = None) -> list[Any]:
        return [each for each in tf.config.list_logical_devices(device_type) if each.name.endswith(":0")]

    return [
        *((each, lambda *_, **__: _CaseStrategy(set_up)) for each in filter(None, strategies)),
        *((each, lambda *_, **__: mock.MagicMock(task_type=None, task_id=0)) for each in filter(None, resolvers)),
        *((each, lambda *_, **__: None) for each in ignored),
        (tf.config.list_logical_devices, first_devices),
    ]


def refuse_cluster_resolvers() -> None:
    """Keeps code that gets no stand-ins, such as an installed package, from asking a cloud's metadata server."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise ValueError("distbench sets up the devices, so no cluster is looked for")

    for resolver in filter(None, (getattr(tf.distribute.cluster_resolver, name, None) for name in _RESOLVERS)):
        resolver.__init__ = refuse
