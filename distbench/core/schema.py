"""The record of one case on one stack. It holds measurements only; `distbench.judge` derives the verdict.

These terms are used throughout:

- A *case* is a workload under a strategy. A *stack* is an installed set of Keras, its framework and other packages.
- The *reference* is the same training on one device.
- A *twin* is the reference trained again from weights that differ only by rounding.
- A *gap* is the distance from the reference, as a share of the distance that the reference moved.
- *Noise* is the largest gap among the twins, and so the gap that rounding alone can explain.
- A *projection* is a short random summary of a large array, from which distances can be estimated.
- Steps count from 1, across epochs.
"""

from dataclasses import dataclass, field, replace

from distbench.core.failures import Failure
from distbench.core.observations import Activity, Growth, RealInput

# The version of the stored format. Raise it when a field changes its meaning or goes away, and teach
# `distbench.store.serialization` to read the old form.
FORMAT = 1

# An update whose gap is at most this agrees with the reference's, so its noise need not be measured. Healthy float32
# steps agree within about 2e-6, and a 1% gradient error shows as 8e-3.
AGREEMENT = 1e-4

# Replicas that are further apart than this have a fault whatever the twins show, so they need no further watching.
CONCLUSIVE_SPREAD = 1e-2

# In `Reference.neutralised`: a dynamic loss scale started so low that no gradient overflowed.
LOSS_SCALE_SEARCH = "loss scale search"

Figures = dict[str, float]
"""A loss and metrics, by the names that Keras gives them."""


@dataclass(frozen=True, slots=True)
class Curve:
    """The reported loss and the weights' gap after each of the first steps, and after evenly spaced later ones."""

    steps: tuple[int, ...]
    loss: tuple[float, ...]
    gap: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Epoch:
    """What one epoch reported, and how far its weights were from the reference's."""

    last_step: int
    figures: Figures
    learning_rate: float | None
    """The rate at the start of the epoch. It is None if there is no optimizer, or if the rate is a callable."""
    gap: float
    """The largest gap of the weights within the epoch."""
    gap_after: float
    """The gap when the next epoch starts or fit() has returned, which includes what callbacks did in between."""


@dataclass(frozen=True, slots=True)
class Departure:
    """A step whose update was much further from the reference's than that of any earlier step."""

    step: int
    gap: float
    """The gap of this step's update."""
    gap_before: float
    """The gap of the weights just before this step."""


@dataclass(frozen=True, slots=True)
class ReplicaSpread:
    """How far the replicas' copies of the weights lie apart, as a share of the distance trained."""

    step: int
    size: float
    variable: str
    """The name of the variable whose copies differ most."""


@dataclass(frozen=True, slots=True)
class Misplacement:
    """A variable that is not split over the devices as the layout asks, or a key of the layout that matches none."""

    key: str
    """The key of the layout that asks for it."""
    variable: str = ""
    """The variable's path. It is empty if the key matches no variable."""
    is_slot: bool = False
    """Whether it is an optimizer's slot, which should be split as its weight is."""
    asked: tuple[int, ...] = ()
    """The shape that each device's part should have."""
    found: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Peer:
    """The figures that a worker other than the first reported, for each epoch and from evaluate()."""

    worker: int
    epochs: tuple[Figures, ...]
    evaluated: Figures


@dataclass(frozen=True, slots=True)
class Run:
    """The summary of one whole training, compared with the reference's."""

    curve: Curve
    epochs: tuple[Epoch, ...]
    first_nan_step: int | None
    """The first step whose reported loss was NaN or infinite."""
    evaluated: Figures
    """What evaluate() reported under the run's own strategy."""
    on_one_device: Figures
    """What evaluate() reported for the same weights and data on one device."""
    finite: bool
    """Whether all the trained weights are finite."""
    gap: float
    """The gap of the weights at the end of the training."""
    departures: tuple[Departure, ...] = ()
    spreads: tuple[ReplicaSpread, ...] = ()
    """The first and the last time that the replicas were seen to differ at all, and any peak between them."""
    peers: tuple[Peer, ...] = ()
    last_figures: Figures = field(default_factory=dict)
    """The figures of the last step, but only those for which the workload has `bands`."""
    largest_difference: float = 0.0
    """The largest absolute difference between a trained weight and the reference's.

    No verdict rests on it, since chaotic training makes it large too.
    """
    misplaced: tuple[Misplacement, ...] = ()
    """What was not sharded as asked at the end of the training."""
    reordered: bool = False
    """Whether Keras gave the parts of each batch to the devices in another order, which distbench made up for."""

    @property
    def steps(self) -> int:
        return self.epochs[-1].last_step


@dataclass(frozen=True, slots=True)
class Mark:
    """One point of a reference's fingerprint: a projection of how far its weights had moved by some step."""

    step: int | None
    """The step, or None for the end of the training, after fit() has returned."""
    projection: tuple[float, ...]
    noise: float


@dataclass(frozen=True, slots=True)
class Reference:
    """The one-device run, its twins, and a fingerprint for comparing it across stacks."""

    run: Run
    twins: tuple[Run, ...]
    untrained: Figures
    """What evaluate() reported before any training."""
    initial: tuple[float, ...]
    """A projection of the initial weights."""
    marks: tuple[Mark, ...]
    data_digest: str
    batch_size: int
    train_examples: int
    test_examples: int
    rounding: float
    """The spacing of numbers near 1 in the coarsest dtype that the model computes in."""
    neutralised: tuple[str, ...]
    """What differs between replicas and one device by design, and was switched off."""
    random_left: tuple[str, ...]
    """Random operations that could not be switched off."""
    xla: bool = False
    """Whether the workload itself compiles its steps with XLA."""
    bands: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The workload's `bands`: an absolute and a relative tolerance for each figure that it names."""
    bad_data: str = ""
    """Where the data holds NaN or infinity, in words. It is looked for only if the run's results hold them too."""
    from_generator: bool = False
    """Whether the training input was a Python generator, which is replayed as a dataset."""
    left_on: tuple[str, ...] = ()
    """What stayed on since it is the same for replicas on this backend, but would differ on another stack."""


@dataclass(frozen=True, slots=True)
class Update:
    """How one step changed a variable, compared with the reference's step from the same state."""

    variable: str
    gap: float
    noise: float
    """The twins' largest gap for this update. It is left at 0 if every step's gap was within AGREEMENT."""
    ratio: float
    """The length of this update divided by the length of the reference's."""
    cosine: float
    """The cosine of the angle between this update and the reference's."""


@dataclass(frozen=True, slots=True)
class Step:
    """The updates of one training step, compared with the reference's.

    The step was restarted from the reference's weights and optimizer state, unless it agreed without a restart.
    """

    step: int
    overall: Update
    """The update of all trainable weights, taken as one vector."""
    worst: tuple[Update, ...]
    """For each kind of variable (weights, momentum and so on), the update whose gap exceeds its noise the most."""


@dataclass(frozen=True, slots=True)
class Trial:
    """A strategy's training together with the reference that it is compared with."""

    reference: Reference
    run: Run | None = None
    """The strategy's training. It is None if the case is itself the reference, as `single` is."""
    steps: tuple[Step, ...] = ()
    rechecks: tuple[Step, ...] = ()
    """Doubtful steps, repeated from weights that were moved enough to rule out a coincidence of rounding."""
    repeats: tuple[Figures, ...] = ()
    """The figures of the strategy's trainings from other seeds, evaluated on one device.

    They are measured only if a model that is random by design ended worse than its reference.
    """

    @property
    def subject(self) -> Run:
        """The training to judge: the strategy's, or the reference's if the case is the reference."""
        return self.run or self.reference.run


@dataclass(frozen=True, slots=True)
class Coupling:
    """What in a workload can make an example's part in the loss depend on the others in its batch."""

    by_keras: tuple[str, ...] = ()
    """The features of Keras itself whose value was measured to change when a batch is split."""
    mask: bool = False
    own_code: tuple[str, ...] = ()
    """The names of the user's own layers, losses and steps."""

    @property
    def is_by_design(self) -> bool:
        """Whether a mask or the user's own code is all that could make results depend on the number of replicas."""
        return not self.by_keras and (self.mask or bool(self.own_code))


@dataclass(frozen=True, slots=True)
class Output:
    """One array from the workload's after_fit(), compared with the same array on one device.

    Both were computed from the reference's trained state.
    """

    name: str
    expected_shape: tuple[int, ...]
    projection: tuple[float, ...]
    """A projection of the reference's array."""
    noise: float
    shape: tuple[int, ...] | None
    """The shape under the strategy, or None if the strategy gave no such array."""
    gap: float
    """The distance from the reference's array. Like `noise`, it is a share of that array's length."""


@dataclass(frozen=True, slots=True)
class Equality:
    """Two arrays that must agree on every stack, such as a pair from the workload's must_equal()."""

    name: str
    gap: float
    """Their distance beyond the pair's own tolerance, as a share of the longer one. It is infinite for other shapes."""
    got: str = ""
    """The shape if that differs, or else the value that differs most. It is empty if the gap is negligible."""
    expected: str = ""
    error: str = ""
    """What the workload gave in place of the pair, if that was an exception."""


@dataclass(frozen=True, slots=True)
class Timing:
    """The speed and the peak memory of one training."""

    step_seconds: tuple[float, ...]
    """The time of one step in each block of steps, after warming up."""
    compile_seconds: float
    """How much longer the first step took than a usual one."""
    peak_bytes: int
    activities: tuple[tuple[Activity, tuple[float, ...]], ...] = ()
    """In a check of a user's own case: for each further activity, the time of one unit in each block."""


ONE_DEVICE = "one device"

Pair = tuple[Timing, Timing]
"""The timings of the old side and the new side. The two took turns, so blocks with the same index belong together."""


@dataclass(frozen=True, slots=True)
class Pairing:
    """A case timed against another stack, or against one device, in pairs of processes."""

    workload: str
    strategy: str
    version: str
    old: str
    """The name of the stack to compare with, or ONE_DEVICE if that is the case's reference on the stack `new`."""
    new: str
    measured_at: str
    comparisons: int
    """How many speed comparisons the command made in all. Its chance of a false alarm is divided among them."""
    pairs: tuple[Pair, ...]

    def joined(self, later: "Pairing") -> "Pairing":
        """Returns the later pairing, extended by the pairs of this one. A pair that both hold counts once."""
        pairs = tuple(dict.fromkeys(self.pairs + later.pairs))
        return replace(later, pairs=pairs, comparisons=max(self.comparisons, later.comparisons))

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"


@dataclass(frozen=True, slots=True)
class Devices:
    """The devices on which a case ran."""

    kind: str
    """One of "GPU", "TPU", "CPU" and "logical CPU"."""
    names: tuple[str, ...]
    nodes: int = 1

    def __str__(self) -> str:
        text = f"{len(self.names)} \u00d7 {self.kind}"
        return f"{text} on {self.nodes} nodes" if self.nodes > 1 else text


@dataclass(frozen=True, slots=True)
class Commit:
    """A git commit of Keras or TensorFlow. Fields that are not known are empty."""

    hash: str
    subject: str = ""
    date: str = ""
    parent: str = ""
    """The hash of the first parent."""
    url: str = ""
    approximate: bool = False
    """Whether the stack may not be exactly this commit.

    A Keras nightly gives only a date, and a work tree has changes on top of its commit.
    """

    def __str__(self) -> str:
        text = f"{self.hash[:10]} {self.subject}".strip() or f"the newest as of {self.date[:16].replace('T', ' ')} UTC"
        return f"{text} (approximate)" if self.approximate else text


@dataclass(frozen=True, slots=True)
class StackInfo:
    """The versions that were installed in the stack on which a record was measured."""

    name: str
    keras: str
    tensorflow: str
    python: str
    packages: dict[str, str]
    keras_commit: Commit | None = None
    """The commit from which Keras was built, or None for a release."""
    tensorflow_commit: Commit | None = None
    """The commit that the framework's wheel says it was built from. On JAX it is jaxlib's."""
    jax: str = ""
    """JAX's version if Keras ran on JAX. `tensorflow` is then empty, even if it is among the packages."""

    @property
    def backend(self) -> str:
        """The value of KERAS_BACKEND."""
        return "jax" if self.jax else "tensorflow"

    @property
    def framework(self) -> str:
        """The version of the framework beneath Keras."""
        return self.jax or self.tensorflow


@dataclass(frozen=True, slots=True)
class Carried:
    """Says that a record was measured on another stack, and why it holds for this one too."""

    measured_on: str
    repeated: bool
    """Whether code that the case executes differs, but a look found the same training. If not, none differs."""

    def __str__(self) -> str:
        why = "it was seen to train alike here" if self.repeated else "no code that it executes differs here"
        return f"carried from {self.measured_on}, since {why}"


@dataclass(frozen=True, slots=True)
class Record:
    """Everything that was measured for one case on one stack."""

    workload: str
    strategy: str
    version: str
    """The version of the workload and of the measuring method. Only records of the same version are compared."""
    stack: StackInfo
    measured_at: str
    devices: Devices | None = None
    failure: Failure | None = None
    reference_failure: Failure | None = None
    exact: Trial | None = None
    """The trial in which everything that differs between replicas by design, such as dropout, is switched off."""
    as_written: Trial | None = None
    """The trial with nothing switched off. Its twins are trainings from other seeds.

    It is run only if `exact` switched something off.
    """
    timing: Timing | None = None
    reference_timing: Timing | None = None
    own_file: str | None = None
    """The user's workload file, relative to the working folder or else by name alone. None for a built-in workload."""
    split: Trial | None = None
    """A trial whose reference splits each batch as the replicas do.

    It is run only if the results depend on how a batch is split, and `coupling` says that this is by design.
    """
    outputs: tuple[Output, ...] = ()
    rough_step_seconds: float = 0.0
    """The time of a step in the training that was compared with the reference.

    That training shared the machine, so the figure serves only to decide where proper timing is worth its cost.
    """
    rare_crash: Failure | None = None
    """A native crash that did not come back when its job was repeated. The rest of the record is from a repeat."""
    coupling: Coupling | None = None
    """It is looked for only if the case differs from its reference."""
    for_other_stacks: Trial | None = None
    """The reference once more, with what `exact` has `left_on` switched off. Other stacks are compared with it."""
    outputs_for_other_stacks: tuple[Output, ...] = ()
    unseeded_spread: ReplicaSpread | None = None
    """How far apart the workers' weights were, as a share of their size, when distbench had set no seed."""
    equalities: tuple[Equality, ...] = ()
    """The pairs from must_equal(), and the counts of the law `counted`."""
    lost_state: tuple[Equality, ...] = ()
    """The variables that did not come back from a law's checkpoint exactly as they were saved."""
    parts: tuple[str, ...] = ()
    """The workload's `parts` on this stack. Another release of Keras may give it others."""
    culprits: tuple["Record", ...] = ()
    """If a workload with parts has a fault: the records of the smallest sets of parts that have one by themselves."""
    real_input: RealInput | None = None
    """For a user's own case: what arrived when fit() got their input as it is."""
    reference_real_input: RealInput | None = None
    growth: tuple[Growth, ...] = ()
    """For a user's own case: how the memory grew."""
    executed: str = ""
    """Which of Keras's code the case executed, as `distbench.core.executed_code` encodes it. It is empty if unknown."""
    carried: Carried | None = None
    graphs: tuple[str, ...] = ()
    """Digests of the graphs that were traced. Only a brief look has them, and that is never stored."""

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def replicas(self) -> int:
        return len(self.devices.names) if self.devices else 1

    @property
    def failures(self) -> list[Failure]:
        """The failures of the case itself and of its reference, as far as there are any."""
        return [each for each in (self.failure, self.reference_failure) if each]


# The spacing of numbers near 1 (the machine epsilon) in each dtype.
SPACING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True, slots=True)
class VersionAlias:
    """Says that the records stored under `alias`, an earlier name for a workload's version, belong to `version`."""

    workload: str
    alias: str
    version: str
