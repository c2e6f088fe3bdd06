"""The public Workload class."""

import abc
import re
from typing import Any

from distbench.asv.methods import add_track_methods
from distbench.core.errors import WorkloadError
from distbench.core.laws import CHECKPOINT_LAWS
from distbench.core.strategies import BATCH_AXIS, MODEL_AXIS, SHARDED, SINGLE, parse_strategy
from distbench.core.tiers import Tier
from distbench.project.checkpointing import saves_checkpoints

# The arguments of fit() that distbench passes itself, each with the part of a workload that supplies it instead.
OWNED_FIT_OPTIONS = {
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
    """The strategies to train under. The case `Name/single`, on one device, always exists as well."""
    batch_size: int = 32
    """The global batch size, which is divided among the replicas."""
    epochs: int = 1
    fit_options: dict[str, Any] = {}
    """Further keyword arguments for fit(), as plain values."""
    requires: list[str] = []
    """Extra packages to install. Write a literal list, since it is read before the file can be imported."""
    stall_timeout: float = 60
    """After this many seconds without a step, the case counts as hung."""
    tier: str = "quick"
    """The smallest tier that runs this workload: quick, full or large."""
    features: Any
    """What the workload tests, in Keras's own words, such as `["global_clipnorm"]`. Faults are named after these.

    Write a literal list of strings, since it is read without importing the file. It has no default and is never
    checked, so a workload may use the name for something else.
    """
    layout: Any
    """How `sharded-AxB` splits the weights, as Keras's LayoutMap takes it: `{".*dense/kernel": (None, "model")}`.

    The mesh's axes are "batch" and "model". Without a layout, the last axis of every kernel is split. The name is read
    only if the workload has such a strategy.
    """
    chosen_parts: Any
    """Set it to `[]`, and define a method `parts()` that returns names, if one model holds many independent parts.

    distbench fills it before it calls data() or model(): with all the names, and after a fault with fewer, to find
    the parts that are to blame.
    """
    bands: dict[str, tuple[float, float]] = {}
    """Fixed tolerances for the last step's loss and metrics, as `{name: (absolute, relative)}`.

    They are shown in reports, but never affect a verdict.
    """

    @abc.abstractmethod
    def model(self) -> Any:
        """Returns a compiled Keras model. It is called inside the strategy's scope."""

    @abc.abstractmethod
    def data(self) -> Any:
        """Returns the training data: `(x, y)`, `(x, y, sample_weight)` or an unbatched tf.data.Dataset.

        Each part of the tuple may be an array or a nested structure of arrays.
        """

    def validation_data(self) -> Any:
        """Returns held-out data, in any form that data() may return. Without it, the model is evaluated on data()."""
        return None

    def batches(self) -> Any:
        """Define it in place of data() if the input is already batched.

        It returns a PyDataset, a generator or a batched tf.data.Dataset.
        """
        return None

    def validation_batches(self) -> Any:
        """Define it in place of validation_data() to return held-out batches, in any form that batches() may return."""
        return None

    def callbacks(self) -> list[Any]:
        """Returns Keras callbacks for fit(). It is called inside the strategy's scope."""
        return []

    def loop_step(self, model: Any, batch: Any) -> dict[str, Any]:
        """Define it to train with a custom loop in place of fit().

        It takes one training step on one replica, and returns the figures to report, such as the loss. Those are summed
        over the replicas.
        """
        raise NotImplementedError

    def after_fit(self, model: Any) -> dict[str, Any]:
        """Returns named arrays that are computed from the trained model, such as its predictions.

        Under every strategy they must equal the arrays that one device gives.
        """
        return {}

    def must_equal(self, model: Any) -> dict[str, Any]:
        """Returns `{name: (got, expected)}`: pairs of arrays that must agree on every stack, one device included.

        It gets the trained model. A third item in a pair is an absolute tolerance for each value. An exception in
        place of a pair counts as unequal, so that one failed computation need not hide the other pairs.
        """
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
    """Whether the workload overrides this method of `Workload`. A plain attribute of that name does not count."""
    found = getattr(workload, method)
    return callable(found) and found is not getattr(Workload, method)


def tier_of(workload: type[Workload]) -> Tier:
    return Tier(workload.tier)


def strategies_of(workload: type[Workload]) -> tuple[str, ...]:
    """The names of all the workload's strategies, with `single` first, and the laws that it gets unasked."""
    laws = CHECKPOINT_LAWS if saves_checkpoints(workload) else ()
    return tuple(dict.fromkeys([SINGLE, *workload.strategies, *(f"{SINGLE}+{law}" for law in laws)]))


def has_parts(workload: type[Workload]) -> bool:
    return hasattr(workload, "chosen_parts") and callable(getattr(workload, "parts", None))


def is_sharded(workload: type[Workload]) -> bool:
    """Whether any of the workload's strategies reads its `layout`."""
    return any(parse_strategy(each).kind == SHARDED for each in workload.strategies)


def _check_layout(layout: object) -> None:
    if not (isinstance(layout, dict) and layout and all(isinstance(key, str) for key in layout)):
        raise WorkloadError(f"layout must be like {{'.*dense/kernel': (None, '{MODEL_AXIS}')}}, not {layout!r}")
    for key, axes in layout.items():
        try:
            re.compile(key)
        except re.error as error:
            raise WorkloadError(f"the layout's key {key!r} is not a regular expression: {error}") from None
        if not isinstance(axes, tuple | list) or any(each not in (None, BATCH_AXIS, MODEL_AXIS) for each in axes):
            raise WorkloadError(
                f"the layout's {key!r} must be a tuple with None, '{BATCH_AXIS}' or '{MODEL_AXIS}' for each dimension, "
                f"not {axes!r}"
            )


def _is_band(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(isinstance(each, int | float) for each in value)


def _check_settings(workload: type[Workload]) -> None:
    for name in ("strategies", "requires"):
        value = getattr(workload, name)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise WorkloadError(f"{name} must be a list of strings, not {value!r}")
    for strategy in workload.strategies:
        parse_strategy(strategy)
    if is_sharded(workload) and getattr(workload, "layout", None) is not None:
        _check_layout(workload.layout)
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
    for option, alternative in OWNED_FIT_OPTIONS.items():
        if option in workload.fit_options:
            raise WorkloadError(f"fit_options cannot hold {option!r}; use {alternative} instead")
