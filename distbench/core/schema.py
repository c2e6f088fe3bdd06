"""The record of one case on one stack. It holds measurements only; `distbench.judge` derives the verdict.

Steps count from 1, across epochs. A *gap* is the distance from the reference, as a share of the distance
that the reference moved. *Noise* is the largest such gap among the twins.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from distbench.core.failures import Failure

# Raise it when a field changes its meaning or goes away, and teach `distbench.store.serialization` the old form.
FORMAT = 1

# An update this close to the reference's agrees with it, so no twins are trained to excuse it. Healthy float32 steps
# agree within about 2e-6, and a 1% gradient error shows as 8e-3.
AGREEMENT = 1e-4

Figures = dict[str, float]
"""A loss and metrics, by the names that Keras gives them."""


@dataclass(frozen=True, slots=True)
class Curve:
    """The reported loss and the weights' gap after the first steps and after a spread of later ones."""

    steps: tuple[int, ...]
    loss: tuple[float, ...]
    gap: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Epoch:
    last_step: int
    figures: Figures
    learning_rate: float | None
    gap: float
    """The largest within the epoch."""
    gap_after: float
    """When the next epoch starts, or fit() has returned: callbacks act in between."""


@dataclass(frozen=True, slots=True)
class Departure:
    """A step whose update agreed with the reference's far less than any before it."""

    step: int
    gap: float
    gap_before: float


@dataclass(frozen=True, slots=True)
class Spread:
    """How far the replicas' copies of the weights lie apart, as a share of the distance trained."""

    step: int
    size: float
    variable: str


@dataclass(frozen=True, slots=True)
class Peer:
    """What a worker other than the first reported."""

    worker: int
    epochs: tuple[Figures, ...]
    evaluated: Figures


@dataclass(frozen=True, slots=True)
class Run:
    """One whole training."""

    curve: Curve
    epochs: tuple[Epoch, ...]
    first_nan_step: int | None
    evaluated: Figures
    """What evaluate() reported under the run's own strategy."""
    on_one_device: Figures
    """The same weights and data, evaluated on one device."""
    finite: bool
    """Whether all the trained weights are finite."""
    gap: float
    departures: tuple[Departure, ...] = ()
    spreads: tuple[Spread, ...] = ()
    """The first and the last time that the replicas were seen to differ at all."""
    peers: tuple[Peer, ...] = ()
    last_figures: Figures = field(default_factory=dict)
    """Those of the last step that the workload has `bands` for."""
    largest_difference: float = 0.0
    """Between any trained weight and the reference's. No verdict rests on it, since chaos makes it large too."""

    @property
    def steps(self) -> int:
        return self.epochs[-1].last_step


@dataclass(frozen=True, slots=True)
class Mark:
    """Fixed random projections of how far the reference's weights have moved."""

    step: int | None
    """None is the end, after fit() has returned."""
    projection: tuple[float, ...]
    noise: float


@dataclass(frozen=True, slots=True)
class Reference:
    """The one-device run, its twins, and a fingerprint for comparing it across stacks."""

    run: Run
    twins: tuple[Run, ...]
    untrained: Figures
    initial: tuple[float, ...]
    """Projections of the initial weights."""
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
    """Whether the workload itself compiles its steps."""
    bands: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Update:
    """How one step changed a variable, against the reference's step from the same state."""

    variable: str
    gap: float
    noise: float
    """0 where every step's gap was within AGREEMENT."""
    ratio: float
    """Of the two updates' lengths."""
    cosine: float


@dataclass(frozen=True, slots=True)
class Step:
    """One step restarted from the reference's weights and optimizer state, or one that agreed without a restart."""

    step: int
    overall: Update
    """All trainable weights as one vector."""
    worst: tuple[Update, ...]
    """The variable furthest beyond its noise, for each kind: weights, momentum, and so on."""


@dataclass(frozen=True, slots=True)
class Trial:
    """A strategy's run beside its reference. `run` is None where the reference is the case, as for `single`."""

    reference: Reference
    run: Run | None = None
    steps: tuple[Step, ...] = ()
    rechecks: tuple[Step, ...] = ()
    """Doubtful steps again, from a state moved far enough to leave any coincidence of rounding behind."""
    repeats: tuple[Figures, ...] = ()
    """Where a random model ended worse: what the strategy gave from other seeds, evaluated on one device."""

    @property
    def subject(self) -> Run:
        return self.run or self.reference.run


@dataclass(frozen=True, slots=True)
class Output:
    """An array from the workload's after_fit(), given the reference's trained state."""

    name: str
    expected_shape: tuple[int, ...]
    projection: tuple[float, ...]
    """Of the reference's array."""
    noise: float
    shape: tuple[int, ...] | None
    """None when the strategy gave no such array."""
    gap: float
    """Like the noise, a share of the length of the reference's array."""


@dataclass(frozen=True, slots=True)
class Timing:
    step_seconds: tuple[float, ...]
    """A step's time in each block of steps, after warming up."""
    compile_seconds: float
    peak_bytes: int


ONE_DEVICE = "one device"

Pair = tuple[Timing, Timing]
"""The old side's and the new side's. They took turns, so their blocks belong together one by one."""


@dataclass(frozen=True, slots=True)
class Pairing:
    """A case timed against another stack, or against one device, in pairs of processes."""

    workload: str
    strategy: str
    version: str
    old: str
    """A stack's name, or ONE_DEVICE for the reference on `new`."""
    new: str
    measured_at: str
    comparisons: int
    """How many the command made in all. They share its chance of a false alarm."""
    pairs: tuple[Pair, ...]

    def joined(self, later: "Pairing") -> "Pairing":
        pairs = tuple(dict.fromkeys(self.pairs + later.pairs))
        return replace(later, pairs=pairs, comparisons=max(self.comparisons, later.comparisons))

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"


@dataclass(frozen=True, slots=True)
class Devices:
    kind: str
    """GPU, TPU, CPU or logical CPU."""
    names: tuple[str, ...]
    nodes: int = 1

    def __str__(self) -> str:
        return f"{len(self.names)} \u00d7 {self.kind}" + f" on {self.nodes} nodes" * (self.nodes > 1)


@dataclass(frozen=True, slots=True)
class Hardware:
    """What a machine's results have in common. Rounding and speed both depend on it."""

    arch: str
    cpu: str
    cores: int
    gpus: tuple[str, ...] = ()
    """Their models. How many a job sees is up to the scheduler."""

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.cpu or self.arch, f"{self.cores} cores", *self.gpus]))


@dataclass(frozen=True, slots=True)
class Commit:
    """What is not known of it is empty."""

    hash: str
    subject: str = ""
    date: str = ""
    parent: str = ""
    """The first."""
    url: str = ""
    approximate: bool = False
    """A Keras nightly has only a date, and a work tree holds more than its commit."""

    def __str__(self) -> str:
        text = f"{self.hash[:10]} {self.subject}".strip() or f"the newest as of {self.date[:16].replace('T', ' ')} UTC"
        return text + " (approximate)" * self.approximate


@dataclass(frozen=True, slots=True)
class StackInfo:
    name: str
    keras: str
    tensorflow: str
    python: str
    packages: dict[str, str]
    keras_commit: Commit | None = None
    """None for a release."""
    tensorflow_commit: Commit | None = None
    """The one that its wheel names."""


@dataclass(frozen=True, slots=True)
class Narrowing:
    """Where one stage of a bisection ended: the change lies after the stack `before`, and by `after`."""

    level: str
    """releases, nightlies, wheels or commits."""
    before: str
    after: str
    among: int
    """How many stacks could have brought it."""
    measured: int
    """How many of those the search looked at."""
    undecided: tuple[str, ...] = ()
    """The stacks in between, of which nothing could be told."""


@dataclass(frozen=True, slots=True)
class Bisection:
    workload: str
    strategy: str
    version: str
    good: str
    bad: str
    measured_at: str
    kind: str
    """That of the finding which was followed, or `changed` or `slower`."""
    cause: str
    change: Literal["introduced", "fixed"]
    blamed: Literal["keras", "tensorflow", "either", "both"] | None
    narrowings: tuple[Narrowing, ...]
    """The coarsest first."""
    commit: Commit | None
    """That of the last `after`, if it alone is left."""
    confirmed: bool
    monotonic: bool
    notes: tuple[str, ...] = ()

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def first_bad(self) -> str | None:
        """A commit's hash, or else a stack's name. None where it is not down to one that was confirmed."""
        last = self.narrowings[-1]
        if last.undecided or not self.confirmed:
            return None
        return self.commit.hash if self.commit and not self.commit.approximate else last.after


@dataclass(frozen=True, slots=True)
class Record:
    workload: str
    strategy: str
    version: str
    """Of the workload and the measuring code. Only records of one version are compared."""
    stack: StackInfo
    measured_at: str
    devices: Devices | None = None
    failure: Failure | None = None
    reference_failure: Failure | None = None
    exact: Trial | None = None
    """With everything that differs by design switched off."""
    as_written: Trial | None = None
    """Only when `exact` switched something off. Its twins are trainings with other seeds."""
    timing: Timing | None = None
    reference_timing: Timing | None = None
    own_file: str | None = None
    """The user's workload file, relative to the working folder or else by name alone. None for a built-in one."""
    split: Trial | None = None
    """Only when results depend on how a batch is split. Its reference splits each batch as the replicas do."""
    outputs: tuple[Output, ...] = ()
    rough_step_seconds: float = 0.0
    """From the training that was probed, on a shared machine. It tells only where timing is worth its cost."""
    rare_crash: Failure | None = None
    """A native crash that did not come back when its job was repeated. The rest of the record is from a repeat."""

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

    @property
    def judged(self) -> Trial | None:
        """The trial whose reference the strategy has to match."""
        return self.split or self.exact


# The spacing of numbers near 1.
SPACING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


@dataclass(frozen=True, slots=True)
class VersionAlias:
    """Says that what is stored under an earlier name of a workload's version belongs to that version."""

    workload: str
    alias: str
    version: str
