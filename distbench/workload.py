"""The public Workload class."""

import abc
from typing import Any

from distbench.asv.methods import add_track_methods
from distbench.core.errors import WorkloadError
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.core.tiers import Tier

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
    tier: str = "quick"
    """The smallest tier that runs it: quick, full or large."""
    bands: dict[str, tuple[float, float]] = {}
    """Fixed tolerances, (absolute, relative), for figures of the last step. Shown, but never part of a verdict."""

    @abc.abstractmethod
    def model(self) -> Any:
        """A compiled Keras model. Called inside the strategy's scope."""

    @abc.abstractmethod
    def data(self) -> Any:
        """(x, y) or (x, y, sample_weight), arrays or nests of them, or an unbatched tf.data.Dataset."""

    def validation_data(self) -> Any:
        """Held-out data in a form that data() may have. Without it the model is judged on data()."""
        return None

    def batches(self) -> Any:
        """In place of data(): input that is already batched, as a PyDataset, a generator or a tf.data.Dataset."""
        return None

    def validation_batches(self) -> Any:
        """In place of validation_data(): held-out input in a form that batches() may have."""
        return None

    def callbacks(self) -> list[Any]:
        """Keras callbacks for fit(). Called inside the strategy's scope."""
        return []

    def loop_step(self, model: Any, batch: Any) -> dict[str, Any]:
        """Define it to train with a custom loop, not fit(). It runs on each replica; its figures are summed."""
        raise NotImplementedError

    def after_fit(self, model: Any) -> dict[str, Any]:
        """Named arrays worked out from the trained model, such as predictions. They must equal one device's."""
        return {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        try:
            _check_settings(cls)
        except WorkloadError as error:
            raise WorkloadError(f"{cls.__name__}: {error}") from None
        if defines(cls, "batches") and not defines(cls, "data"):
            cls.data = lambda self: None  # type: ignore[method-assign]
        add_track_methods(cls, strategies_of(cls), tier_of(cls))


def defines(workload: type[Workload], method: str) -> bool:
    """A plain attribute of that name is the workload's own business."""
    found = getattr(workload, method)
    return callable(found) and found is not getattr(Workload, method)


def tier_of(workload: type[Workload]) -> Tier:
    return Tier(workload.tier)


def strategies_of(workload: type[Workload]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([SINGLE, *workload.strategies]))


def _is_band(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(isinstance(each, int | float) for each in value)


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
    if workload.tier not in list(Tier):
        raise WorkloadError(f"tier must be one of {', '.join(Tier)}, not {workload.tier!r}")
    if not isinstance(workload.bands, dict) or not all(map(_is_band, workload.bands.values())):
        raise WorkloadError(f"bands must be like {{'loss': (0.15, 0.1)}}, not {workload.bands!r}")
    if not isinstance(workload.fit_options, dict):
        raise WorkloadError(f"fit_options must be a dict, not {workload.fit_options!r}")
    for option, home in _OWNED_FIT_OPTIONS.items():
        if option in workload.fit_options:
            raise WorkloadError(f"fit_options cannot hold {option!r}; use {home} instead")
