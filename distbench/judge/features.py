"""What a case tests, in Keras's own words, and which cases speak for a user who names some features."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from distbench.core import strategies
from distbench.core.errors import DistbenchError

ONE_DEVICE_KIND = "one device"

# What Keras and TensorFlow call each kind of strategy, in the order in which they are shown.
STRATEGY_KINDS = {
    strategies.SINGLE: ONE_DEVICE_KIND,
    strategies.MIRRORED: "MirroredStrategy",
    strategies.MULTIWORKER: "MultiWorkerMirroredStrategy",
    strategies.CENTRAL_STORAGE: "CentralStorageStrategy",
    strategies.PARAMETER_SERVER: "ParameterServerStrategy",
    strategies.SHARDED: "ModelParallel",
    strategies.ONE_DEVICE: "OneDeviceStrategy",
    strategies.TPU: "TPUStrategy",
}

# The variants that are missing here ask for what Keras does by default.
VARIANT_FEATURES = {
    strategies.XLA: "jit_compile",
    strategies.XLA_GRAD: "jit_compile",
    strategies.LOOP: "custom training loop",
    **strategies.PRECISION_POLICIES,
    "nccl": "NCCL",
    "hierarchical": "HierarchicalCopyAllReduce",
    "reduce-to-one": "ReductionToOneDevice",
    "ring": "CommunicationImplementation.RING",
    "gpu": "GPU",
}

# Ordinary training is fit() with nothing but these. A fault that shows in it is taken to affect everyone.
ORDINARY = frozenset(
    ["Dense", "Conv2D", "MaxPooling2D", "SGD", "Adam", ONE_DEVICE_KIND, STRATEGY_KINDS[strategies.MIRRORED]]
)


@dataclass(frozen=True)
class Features:
    """What one case tests."""

    names: tuple[str, ...]
    """All its features: the workload's, the kind of strategy, and the strategy's variants."""
    kind: str
    """The kind of strategy."""
    of_workload: tuple[str, ...]
    """The workload's features that are not ordinary. Using any one of them makes the workload relevant."""
    of_strategy: tuple[str, ...]
    """The strategy's features that are not ordinary. It takes all of them to make the strategy relevant."""
    own: bool
    """Whether the workload is the user's own."""
    declared: bool
    """Whether the workload says what it tests. If a user's does not, its name stands in."""

    @classmethod
    def of(cls, workload: str, strategy: str, declared: Sequence[str], *, own: bool) -> "Features":
        parsed = strategies.parse_strategy(strategy)
        kind = STRATEGY_KINDS[parsed.kind]
        variants = parsed.loop, parsed.xla, parsed.precision, parsed.communication, parsed.device
        of_strategy = [kind, *(VARIANT_FEATURES[each] for each in variants if each in VARIANT_FEATURES)]
        of_workload = declared or ([workload] if own else [])
        names = tuple(dict.fromkeys([*of_workload, *of_strategy]))
        return cls(names, kind, _unusual(of_workload), _unusual(of_strategy), own, bool(declared))

    @property
    def distinctive(self) -> tuple[str, ...]:
        """What sets the case apart from ordinary training."""
        return self.of_workload + self.of_strategy

    @property
    def ways_to_use(self) -> list[tuple[str, ...]]:
        """Each combination of features that makes the case relevant to a user."""
        return [(each, *self.of_strategy) for each in self.of_workload] or [self.of_strategy]

    @property
    def ordinary(self) -> bool:
        return not (self.own or self.distinctive)

    @property
    def essential(self) -> bool:
        """Whether the case counts for an upgrade even if the user names no feature."""
        return self.own or self.ordinary

    def distance(self, used: Collection[str]) -> tuple[bool, int]:
        """Whether the workload tests only features that are not in use, and how many of the strategy's are not."""
        other_workload = bool(self.of_workload) and not any(each in used for each in self.of_workload)
        return other_workload, sum(each not in used for each in self.of_strategy)


def _unusual(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(names) if each not in ORDINARY)


def cases_testing(feature: str, used: Collection[str], cases: Mapping[str, Features]) -> list[str]:
    """The cases that speak for a feature: of those that have it, the ones that need the least besides.

    A fault of BatchNormalization thus does not count against mixed_bfloat16, although one case has both.
    """
    distances = {case: each.distance(used) for case, each in cases.items() if feature in each.names}
    least = min(distances.values(), default=None)
    return [case for case, distance in distances.items() if distance == least]


def fewest_features(sets: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The distinct sets of features, without those that only add to another."""
    distinct = list(dict.fromkeys(sets))
    return [each for each in distinct if not any(set(other) < set(each) for other in distinct)]


def find_feature(text: str, known: Collection[str]) -> str:
    """The known feature that a user's text names, in any letter case. Raises DistbenchError if there is none."""
    by_lower_case = {each.lower(): each for each in known}
    wanted = text.strip().lower()
    if found := text if text in known else by_lower_case.get(wanted):
        return found
    near = [each for each in by_lower_case if wanted and wanted in each] or difflib.get_close_matches(
        wanted, by_lower_case
    )
    if near:
        hint = f"did you mean {' or '.join(repr(by_lower_case[each]) for each in near[:5])}?"
    else:
        hint = f"the features are {', '.join(sorted(known, key=str.lower))}"
    raise DistbenchError(f"no case tests the feature {text!r}; {hint}")
