"""A Keras distribution on JAX, as `distbench.runtime` sees it."""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils

from distbench.backends.framework import Distribution, Layout
from distbench.backends.jax import sharding, strategy_code
from distbench.core.errors import Skip, WorkloadError
from distbench.core.schema import Misplacement
from distbench.core.strategies import MULTIWORKER, SHARDED, TPU, Strategy


def execute(statements: Sequence[str], **given: Any) -> dict[str, Any]:
    """Runs statements from `strategy_code`, and returns the names that they have defined."""
    namespace = {name.partition(".")[0]: importlib.__import__(name) for name in strategy_code.MODULES} | given
    exec("\n".join(statements), namespace)
    return namespace


class JaxDistribution(Distribution):
    """Keras reads the distribution in fit() as well as when it creates variables, so it is set for the process."""

    can_compile_whole_step = True

    def __init__(self, settings: Strategy) -> None:
        self._settings = settings
        self._layout: Layout = {}
        self._distribution: Any = None
        keras.distribution.set_distribution(None)  # importing the workload may have set one
        if settings.kind != SHARDED:
            self._set()
        if settings.kind == MULTIWORKER:
            execute(strategy_code.FEED_OWN_PARTS, distribution=self._distribution)

    def _set(self, preparation: Sequence[str] = ()) -> None:
        statements = [*preparation, f"distribution = {strategy_code.build_strategy(self._settings)}"]
        self._distribution = execute(statements, layout=self._layout)["distribution"]
        keras.distribution.set_distribution(self._distribution)

    @property
    def replicas(self) -> int:
        return int(jax.device_count()) if self._settings.kind == TPU else self._settings.replicas

    @property
    def input_part(self) -> tuple[int, int]:
        return (jax.process_index(), jax.process_count()) if self._settings.kind == MULTIWORKER else (0, 1)

    def order_of_parts(self) -> tuple[int, ...]:
        """Some releases deal the parts out to a set of devices, whose order differs from process to process."""
        parts = self.replicas // self._settings.model_parts
        if parts == 1 or self._settings.kind == MULTIWORKER:
            return ()
        identity = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
        rows = identity.predict(np.arange(parts, dtype="float32")[:, None], batch_size=parts, verbose=0)
        order, in_order = tuple(int(row[0]) for row in rows), tuple(range(parts))
        return order if order != in_order and tuple(sorted(order)) == in_order else ()

    def leave_sharding_of_input_to_keras(self) -> None:
        if self._settings.kind == MULTIWORKER:
            self._set()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        yield
        if keras.distribution.distribution() is not self._distribution:
            raise WorkloadError("the workload sets a distribution of its own; name it in `strategies` instead")

    def wait_for(self, logs: Any) -> None:
        jax.block_until_ready(logs)

    def synchronise(self) -> None:
        """A device runs its computations in order, so a new one ends after all that came before."""
        jax.block_until_ready([jax.device_put(0.0, device) + 1 for device in jax.local_devices()[: self.replicas]])

    def on_any_worker(self, flag: bool) -> bool:
        return bool(multihost_utils.process_allgather(np.array(flag)).any())

    def lay_out(self, layout: Layout | None, build_model: Callable[[], Any]) -> None:
        model = build_model()
        if layout is None:
            default = f"layout = {strategy_code.default_layout(self._settings)}"
            layout = execute([default], model=model)["layout"]
        if not layout:
            parts = self._settings.model_parts
            raise Skip(f"no kernel's last axis can be split into {parts} equal parts; give the workload a `layout`")
        sharding.require_fit(model, layout, self._settings)
        self._layout = layout
        self._set(strategy_code.lay_out(self._settings))

    def misplaced(self, model: Any) -> tuple[Misplacement, ...]:
        return sharding.misplaced(model, self._layout, self._distribution.device_mesh) if self._layout else ()
