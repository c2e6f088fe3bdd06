"""The tasks that the host can give a stack. Each names the type of its result.

`distbench.runtime.dispatch` carries them out, and `distbench.measure` decides their order.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from distbench.core.observations import Activity, Growth, Restored
from distbench.core.schema import Coupling, Equality, Figures, Output, Reference, ReplicaSpread, Run, Timing
from distbench.core.suspects import Suspect
from distbench.core.tiers import Tier
from distbench.runtime.fidelity.updates import ComparedStep, Noise

SEED = 0

# A model that is random by design also trains from these seeds.
OTHER_SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class DeclaredWorkload:
    """A workload, as its file declares it."""

    name: str
    strategies: tuple[str, ...]
    requires: tuple[str, ...]
    tier: Tier
    may_write: bool
    """Whether it has callbacks, after_fit() or must_equal(), which may keep checkpoints at a fixed path."""
    mistake: str = ""
    """A message about a misspelt setting or method, which keeps the workload from being measured."""
    has_parts: bool = False
    not_tested: tuple[str, ...] = ()
    """For a workload from a script or a saved model: sentences on what its cases leave out."""
    builds_many_models: bool = False


@dataclass(frozen=True)
class Sketch:
    """A summary of one worker's weights after a step, small enough to send and compare with the other workers'."""

    step: int
    moved: float
    """An estimate of how far all the weights have moved since the start."""
    variables: tuple[tuple[str, tuple[float, ...]], ...]
    """For each variable: its name, and the projection of how far it has moved."""


@dataclass(frozen=True)
class TrainedRun:
    """The result of a `Train` task."""

    run: Run
    """The summary of the training. Its `on_one_device` is empty until an `Evaluate` task supplies it."""
    evaluated: bool
    """Whether evaluate() ran under the strategy. It does not after a custom loop, which uses none of Keras's steps."""
    steps: tuple[ComparedStep, ...]
    sketches: tuple[Sketch, ...]
    step_seconds: float
    equalities: tuple[Equality, ...] = ()
    lost_state: tuple[Equality, ...] = ()


@dataclass(frozen=True)
class UnaidedRun:
    """The result of a `TrainUnaided` task."""

    sketch: Sketch
    """One worker's sketch, of the weights themselves and not of how far they have moved."""
    spread: ReplicaSpread | None = None
    """How far the workers' sketches differ, once their results have been combined."""


@dataclass(frozen=True)
class TrainedReference:
    """The result of a `TrainReference` task."""

    reference: Reference
    has_outputs: bool
    """Whether the workload defines after_fit()."""
    step_seconds: float
    has_equalities: bool = False
    """Whether the workload defines must_equal()."""
    has_real_input: bool = False
    """Whether fit() gets other input in the user's own program than the replay."""


@dataclass(frozen=True)
class ArrivedEpoch:
    batches: int
    examples: tuple[int, ...]
    """A checksum of each example, in the order in which the steps got them."""


@dataclass(frozen=True)
class Arrivals:
    """What reached the steps of a training on the real input. `RealInput` describes the fields."""

    epochs: tuple[ArrivedEpoch, ...]
    leeway: float
    traces: int


@dataclass(frozen=True)
class SeenAsItIs:
    """The result of a `RunAsItIs` task."""

    arrivals: Arrivals | None
    growth: tuple[Growth, ...]


@dataclass(frozen=True)
class DrawnData:
    """The result of a `DrawData` task."""

    digest: str
    """It covers the training data and the validation data."""
    digest_in_any_order: str
    is_random: bool
    """Whether the framework drew random numbers for it, or a second reading from the same seeds gave other data."""
    next_numbers: tuple[float, float]
    """What Python's and NumPy's generators give after the reading. They differ if a stack has drawn more often."""


@dataclass(frozen=True)
class ApiMember:
    """One of Keras's classes with values for its arguments, as the sweep of the API lists it."""

    family: str
    name: str
    source: str
    takes: str | tuple[int, ...]
    """For a loss or a metric, the kind of its targets. For a layer, the shape of one example."""
    is_random: bool
    call: str = ""
    """For a layer, what follows `source` to apply it to `x`, such as "([x, other])". It is empty if that fails."""
    gives: tuple[int, ...] = ()
    """For a layer, the shape of one example of its output."""


Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Task(Generic[Result]):
    """The base class of all tasks. `Result` is the type of the value in the reply."""

    @property
    def name(self) -> str:
        """The name in logs, such as "train reference"."""
        return re.sub(r"(?<=.)(?=[A-Z])", " ", type(self).__name__).lower()


@dataclass(frozen=True)
class Describe(Task[tuple[DeclaredWorkload, ...]]):
    """Imports the file and lists its workloads."""


@dataclass(frozen=True)
class ListMembers(Task[tuple[ApiMember, ...]]):
    """Imports the file, which is the sweep's members.py, and lists the members that this Keras has."""


@dataclass(frozen=True)
class SetUp(Task[None]):
    """Only sets up the devices and the workload, to learn early whether the case is skipped."""


@dataclass(frozen=True)
class TrainReference(Task[TrainedReference]):
    """Trains the reference and its twins on one device, and saves the states around some steps."""


@dataclass(frozen=True)
class Train(Task[TrainedRun]):
    """Trains under the strategy, and compares the saved steps with the reference's."""

    seed: int = SEED
    """The seed of the initial weights, the batch order and the random draws of a training as written."""


@dataclass(frozen=True)
class TrainFirstEpoch(Task[None]):
    """Under `reload` or `resume`: trains one epoch, and leaves the checkpoint from which later tasks go on."""


@dataclass(frozen=True)
class FindReasonAgainst(Task[str]):
    """Says why a law does not apply to the workload, or gives "" if it does. It runs on one device."""

    law: str


@dataclass(frozen=True)
class CheckEqualities(Task[tuple[Equality, ...]]):
    """Runs the workload's must_equal() on a model with the reference's trained state."""


@dataclass(frozen=True)
class ListParts(Task[tuple[str, ...]]):
    """Lists the workload's parts that this job trains. There are none unless it has `parts`."""


@dataclass(frozen=True)
class TrainUnaided(Task[UnaidedRun]):
    """Starts a training in several processes with no seed from distbench. It must be its session's first task."""


@dataclass(frozen=True)
class Evaluate(Task[Figures]):
    """Evaluates on one device the weights that the last `Train` task has left."""


@dataclass(frozen=True)
class MeasureStepNoise(Task[Noise]):
    """Repeats the saved steps from nudged weights, to see how far rounding alone moves them."""


@dataclass(frozen=True)
class PrepareRecheck(Task[Noise]):
    """Saves these steps of the reference again from slightly different weights, and measures their noise."""

    steps: tuple[int, ...]


@dataclass(frozen=True)
class Recheck(Task[tuple[ComparedStep, ...]]):
    """Restarts under the strategy the steps that `PrepareRecheck` has saved."""


@dataclass(frozen=True)
class ExpectOutputs(Task[tuple[Output, ...]]):
    """Runs the workload's after_fit() on one device."""


@dataclass(frozen=True)
class CheckOutputs(Task[tuple[Output, ...]]):
    """Runs after_fit() under the strategy, and compares its arrays with those of `ExpectOutputs`."""


@dataclass(frozen=True)
class UsesXla(Task[bool]):
    """Builds the model, to learn whether Keras compiles its steps with XLA under this strategy."""


@dataclass(frozen=True)
class FindCoupling(Task[Coupling]):
    """Looks on one device for what makes results depend on how a batch is split."""


@dataclass(frozen=True)
class ListSuspects(Task[tuple[Suspect, ...]]):
    """Lists the workload's features that can be switched off, for a case with this many replicas."""

    replicas: int


@dataclass(frozen=True)
class DrawData(Task[DrawnData]):
    """Writes the workload's data to a file from which any stack can train."""

    path: Path


@dataclass(frozen=True)
class RunAsItIs(Task[SeenAsItIs]):
    """Trains on the user's real input if they have one, and then watches whether memory grows."""

    many_models: bool = False
    """Whether to watch it over several models too."""


@dataclass(frozen=True)
class SaveModel(Task[None]):
    """Takes a few steps, and saves the model in the folder under each of the names."""

    folder: Path
    files: tuple[str, ...]


@dataclass(frozen=True)
class RestoreModels(Task[tuple[Restored, ...]]):
    """Loads each file that `SaveModel` has written on some stack, predicts, and takes one more step."""

    folder: Path
    files: tuple[str, ...]


@dataclass(frozen=True)
class TrainWithoutReference(Task[None]):
    """Trains and evaluates without comparing. If there is no reference, that still shows a crash or a hang."""

    with_after_fit: bool = False
    """Whether to call after_fit() too, because that is where one device failed."""


@dataclass(frozen=True)
class Fit(Task[None]):
    """Only trains. The benchmarks in perf/ measure distbench's own cost against it."""


@dataclass(frozen=True)
class StartTiming(Task[Timing]):
    """Starts a training, times the steps that warm it up, and leaves it waiting for `TimeSteps`."""


@dataclass(frozen=True)
class TimeSteps(Task[Timing]):
    """Lets the waiting training take more steps, and times them."""

    count: int
    activity: Activity | None = None
    """If it is set, the training ends, and one block of this is timed instead. No time means that it cannot be."""
