"""The public Workload class."""

import abc
from typing import Any

from distbench.asv_methods import add_track_methods
from distbench.errors import WorkloadError
from distbench.strategies import SINGLE, parse_strategy

# Arguments of fit() that distbench passes itself, and where the workload says them instead.
_OWNED_FIT_OPTIONS = {
    "x": "data()",
    "y": "data()",
    "sample_weight": "data()",
    "batch_size": "batch_size",
    "epochs": "epochs",
    "callbacks": "callbacks()",
    "validation_data": "validation_data()",
}


class Workload(abc.ABC):
    """A model, its data and how it is trained. Each subclass is also an asv benchmark."""

    strategies: list[str] = ["mirrored-2"]
    """The case `Name/single` always exists too."""
    batch_size: int = 32
    """Global: the replicas share it."""
    epochs: int = 1
    fit_options: dict[str, Any] = {}
    """Plain values passed to fit()."""
    requires: list[str] = []
    """Extra packages. Write a literal list: it is read before the file can be imported."""
    stall_timeout: float = 60
    """Seconds without a step after which the case has hung."""

    @abc.abstractmethod
    def model(self) -> Any:
        """A compiled Keras model. Called inside the strategy's scope."""

    @abc.abstractmethod
    def data(self) -> Any:
        """(x, y) or (x, y, sample_weight), arrays or nests of them, or an unbatched tf.data.Dataset."""

    def validation_data(self) -> Any:
        """Held-out data in a form that data() may have. Without it the model is judged on data()."""
        return None

    def callbacks(self) -> list[Any]:
        """Keras callbacks for fit(). Called inside the strategy's scope."""
        return []

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        try:
            _check_settings(cls)
        except WorkloadError as error:
            raise WorkloadError(f"{cls.__name__}: {error}") from None
        add_track_methods(cls, strategies_of(cls))


def strategies_of(workload: type[Workload]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([SINGLE, *workload.strategies]))


def _check_settings(workload: type[Workload]) -> None:
    for name in ("strategies", "requires"):
        value = getattr(workload, name)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise WorkloadError(f"{name} must be a list of strings, not {value!r}")
    for strategy in workload.strategies:
        parse_strategy(strategy)
    for name in ("batch_size", "epochs"):
        value = getattr(workload, name)
        if not hasattr(value, "__index__") or value < 1:
            raise WorkloadError(f"{name} must be a whole number of at least 1, not {value!r}")
    if not isinstance(workload.stall_timeout, int | float) or not workload.stall_timeout > 0:
        raise WorkloadError(f"stall_timeout must be seconds above 0, not {workload.stall_timeout!r}")
    if not isinstance(workload.fit_options, dict):
        raise WorkloadError(f"fit_options must be a dict, not {workload.fit_options!r}")
    for option, home in _OWNED_FIT_OPTIONS.items():
        if option in workload.fit_options:
            raise WorkloadError(f"fit_options cannot hold {option!r}; use {home} instead")
