"""The half of a backend that runs inside a stack: all that `distbench.runtime` may ask of a framework.

Arrays cross this interface as NumPy arrays. Models, datasets and batches are the framework's own objects.
"""

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.core.errors import Skip
from distbench.core.schema import Devices, Misplacement
from distbench.core.strategies import Strategy, WorkerSlot
from distbench.system.shadow import Shadow

StepFunction = Callable[[Any], dict[str, Any]]
"""One step of a custom loop. It takes a batch, and returns the figures to report."""

Layout = Mapping[str, Sequence[str | None]]
"""For each regular expression over the paths of variables, the axis of the mesh along which each dimension is split."""


SHUFFLE = "shuffle"
"""The name under which `Framework.watching_draws` lists the shuffling of a dataset."""

StandIns = list[tuple[Any, Callable[..., Any]]]
"""Functions and classes, each with what is called in its place."""


@dataclass
class ScriptSetUp:
    """What the stand-ins for a script's own strategy share with the run of that script."""

    scope: Callable[[], AbstractContextManager[Any]]
    """The scope of the case's strategy."""
    is_running: bool = False
    has_entered_scope: bool = False


class Variable(abc.ABC):
    """A numeric variable of a model or an optimizer, with its copies on the replicas of this process."""

    @abc.abstractmethod
    def read_replicas(self) -> Iterator[Any]:
        """Yields a copy of each replica's value, reading it only when asked. Floats have at least 32 bits."""

    @abc.abstractmethod
    def assign(self, value: Any) -> None:
        """Writes the value to every replica."""


class Distribution(abc.ABC):
    """A strategy that has been built on its devices.

    Custom loops, split batches and layouts are optional. A backend that lacks them skips the cases that need them.
    """

    @property
    @abc.abstractmethod
    def replicas(self) -> int: ...

    @property
    @abc.abstractmethod
    def can_compile_whole_step(self) -> bool:
        """Whether XLA can compile a step together with its all-reduce."""

    @abc.abstractmethod
    def scope(self) -> AbstractContextManager[Any]:
        """Variables that are created inside it are distributed."""

    @abc.abstractmethod
    def synchronise(self) -> None:
        """Waits until the devices have finished the work that they were given."""

    def holds(self, model: Any) -> bool:
        """Whether the model was built in the scope."""
        return True

    @property
    def traces_of_a_step(self) -> int:
        """How often a model's train_step runs in Python when its training step is traced once."""
        return 1

    def wait_for(self, logs: Any) -> None:  # noqa: B027
        """Waits for the step that gave these logs, where a step may return before it is computed even on a CPU."""

    @property
    def input_part(self) -> tuple[int, int]:
        """Which of how many equal parts of each batch this process gives to Keras."""
        return 0, 1

    def order_of_parts(self) -> tuple[int, ...]:
        """Which part of a batch each place in the program's batch holds, or nothing if Keras keeps their order."""
        return ()

    def leave_sharding_of_input_to_keras(self) -> None:  # noqa: B027
        """From now on, this process gives Keras the whole input, whatever `input_part` says."""

    def lay_out(self, layout: Layout | None, build_model: Callable[[], Any]) -> None:
        """Completes `sharded-AxB` before any model is built under it. `build_model` builds one on one device."""
        raise Skip("this backend cannot shard a model")

    def misplaced(self, model: Any) -> tuple[Misplacement, ...]:
        """What is not split over the devices as the layout asks."""
        return ()

    @abc.abstractmethod
    def on_any_worker(self, flag: bool) -> bool:
        """Whether the flag is set on any worker. Every worker must call it at the same point."""

    def feed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments of fit() or evaluate(), with the input in the form that the strategy asks for."""
        return arguments

    def distribute_dataset(self, dataset: Any) -> Any:
        """Turns a batched dataset into one whose batches the steps of a custom loop take."""
        raise Skip("a custom loop runs only on TensorFlow, since it is built on tf.distribute")

    def loop_step(self, model: Any, own_step: StepFunction | None, parts: int) -> StepFunction:
        """The step of a custom loop over all replicas, made from the workload's step or else from a standard one.

        If `parts` is more than 1, one device takes each batch in that many parts, as replicas would.
        """
        raise Skip("a custom loop runs only on TensorFlow, since it is built on tf.distribute")

    def split_batches(self, model: Any, parts: int, *, training: bool) -> None:
        """Makes evaluate(), and fit() too if `training` is set, take each batch in parts on one device."""
        raise Skip("this backend cannot split a batch on one device")


class Neutraliser(abc.ABC):
    """Switches off what differs between replicas and one device by design, such as dropout, and records what it was."""

    def __init__(self) -> None:
        self.neutralised: set[str] = set()
        """The things that were switched off, in words."""
        self.random_left: set[str] = set()
        """The random operations that could not be switched off."""
        self.left_on: set[str] = set()
        """The things that need not be switched off here, but must be for a comparison with another stack."""
        self.normalising: set[str] = set()
        """The names of the BatchNormalization layers that were changed in training, and must be in evaluation too."""
        self.keeps_batch_statistics = False

    @abc.abstractmethod
    def active(self) -> AbstractContextManager[None]:
        """The context in which those things are switched off, for whatever is traced or run inside it."""

    def rewind(self, model: Any) -> None:  # noqa: B027
        """Makes the random layers that stay on draw from their start again, as those of a new model do."""

    @abc.abstractmethod
    def lower_loss_scale(self, model: Any) -> None:
        """Starts a dynamic loss scale so low that no gradient overflows, since one device's would overflow first."""


class Inputs(abc.ABC):
    """The framework's nests, tensors and datasets."""

    has_tf_data = False

    @abc.abstractmethod
    def flatten(self, nest: Any) -> list[Any]: ...

    @abc.abstractmethod
    def map_structure(self, function: Callable[..., Any], *nests: Any) -> Any: ...

    @abc.abstractmethod
    def to_array(self, tensor: Any) -> Any:
        """A NumPy array of the values. A ragged or sparse tensor becomes an array of `UnevenRow`, or raises Skip."""

    def to_tensor(self, array: Any) -> Any:
        """Turns an array of `UnevenRow` back into its tensor. Any other array is returned as it is."""
        return array

    def is_distributed(self, data: Any) -> bool:
        """Whether it is a dataset that a strategy has divided among its replicas."""
        return False

    def has_known_length(self, dataset: Any) -> bool:
        raise NotImplementedError

    @abc.abstractmethod
    def text_tensor(self, array: Any) -> Any:
        """An array of strings in a form that Keras accepts."""

    @abc.abstractmethod
    def look_up_text(self, table: Any, places: Any) -> Any:
        """The strings at these places of an array. A tensor that already holds strings is returned as it is."""

    @abc.abstractmethod
    def is_dataset(self, data: Any) -> bool:
        """Whether it is a tf.data.Dataset. The next two methods are called only for one."""

    def is_endless(self, dataset: Any) -> bool:
        """Whether the dataset is known to have no end."""
        raise NotImplementedError

    def read_examples(self, dataset: Any, limit: int | None, method: str) -> Iterator[Any]:
        """Yields up to `limit` examples of an unbatched dataset, as chunks of arrays. Errors name `method`."""
        raise NotImplementedError

    @abc.abstractmethod
    def dataset_of_examples(self, arrays: Any, batch_size: int, *, endless: bool) -> Any:
        """A dataset that batches the examples in their order. If it is `endless`, it repeats them."""

    @abc.abstractmethod
    def dataset_of_batches(self, batches: Sequence[Any], *, endless: bool) -> Any:
        """A dataset that yields these batches in their order. If it is `endless`, it repeats them."""


class Framework(abc.ABC):
    """A framework that has been imported inside a stack."""

    version: str
    keras_version: str
    inputs: Inputs

    @abc.abstractmethod
    def join_cluster(self, addresses: Sequence[str], worker: int) -> None:
        """Tells the framework which worker of which cluster this process is, before `set_up_devices`."""

    @abc.abstractmethod
    def set_up_devices(
        self, strategy: Strategy, worker: int, slot: WorkerSlot | None
    ) -> tuple[Devices, Callable[[], Distribution]]:
        """Chooses the devices, or raises Skip. It must run before any operation, and only once in a process.

        It also returns a function that builds the strategy, which is called once the workload has been imported.
        """

    @abc.abstractmethod
    def prepare_for_training(self, scratch: Path) -> None:
        """Sets the process up for any training. Temporary files belong in `scratch`."""

    @abc.abstractmethod
    def prepare_for_comparing(self, *, is_reference: bool) -> None:
        """Does the further set-up for trainings whose numbers are compared. It is not called for timed trainings."""

    def prepare_for_script(self, shadow: Shadow) -> StandIns:
        """Sets the process up for a user's script, and returns the handlers for the framework's own file functions.

        A handler gets the function before that function's own arguments, and sends its paths through the shadow.
        """
        return []

    @abc.abstractmethod
    def stand_ins(self, set_up: ScriptSetUp) -> StandIns:
        """What a script calls in place of the functions that would set up devices or a strategy of its own."""

    @abc.abstractmethod
    def watch_steps(self, model: Any, note: Callable[..., None]) -> list[None] | None:
        """Makes each training step pass the arrays of each replica's batch to `note`, or returns None if it cannot.

        The returned list gains an item whenever the model's train_step runs in Python.
        """

    def prepare_for_brief_look(self) -> list[str]:
        """Sets the process up for a brief look, and returns a list that gains a digest of each graph that is traced."""
        raise NotImplementedError

    def wait_for_notes(self) -> None:  # noqa: B027
        """Waits until every step so far has made its call from `watch_steps`."""

    @abc.abstractmethod
    def variable(self, keras_variable: Any) -> Variable | None:
        """Gives access to a variable's values. It returns None for a variable that holds no numbers."""

    @abc.abstractmethod
    def optimizer_variables(self, optimizer: Any) -> list[Any]:
        """All of an optimizer's state, including its learning rate."""

    def has_sparse_gradients(self, model: Any, x: Any) -> bool:
        """Whether the gradient of the model's output for this input is sparse for any of its weights."""
        return False

    def dense(self, gradient: Any) -> Any:
        """The gradient as a dense tensor. None stays None."""
        return gradient

    @abc.abstractmethod
    def numpy_initializers(self, seed: int) -> AbstractContextManager[None]:
        """Inside this context, initializers draw from NumPy, so that every stack starts from the same weights."""

    @abc.abstractmethod
    def watching_draws(self) -> AbstractContextManager[set[str]]:
        """Yields a set that fills with the names of the random operations which are run or traced in the context."""

    @abc.abstractmethod
    def new_neutraliser(self, *, for_other_stacks: bool) -> Neutraliser:
        """With `for_other_stacks` it leaves nothing on, so that every stack of every backend trains alike."""
