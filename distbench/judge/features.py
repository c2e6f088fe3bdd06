"""What a case tests, in Keras's own words, and which cases speak for a user who names some features."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from distbench.core import strategies
from distbench.core.errors import DistbenchError
from distbench.core.laws import Law
from distbench.judge.backends import DEFAULT_BACKEND

ONE_DEVICE_KIND = "one device"

# The kinds of strategy that each backend has, with what they are called there, in the order in which they are shown.
STRATEGY_KINDS = {
    "tensorflow": {
        strategies.SINGLE: ONE_DEVICE_KIND,
        strategies.MIRRORED: "MirroredStrategy",
        strategies.MULTIWORKER: "MultiWorkerMirroredStrategy",
        strategies.CENTRAL_STORAGE: "CentralStorageStrategy",
        strategies.PARAMETER_SERVER: "ParameterServerStrategy",
        strategies.ONE_DEVICE: "OneDeviceStrategy",
        strategies.TPU: "TPUStrategy",
    },
    "jax": {
        strategies.SINGLE: ONE_DEVICE_KIND,
        strategies.MIRRORED: "DataParallel",
        strategies.MULTIWORKER: "multi-process DataParallel",
        strategies.SHARDED: "ModelParallel",
        strategies.TPU: "TPU",
    },
}

# The variants that each backend has, with the feature that each stands for. Those with None ask for the default.
_COMMON_VARIANTS = {
    **strategies.PRECISION_POLICIES,
    "nccl": "NCCL",
    "gpu": "GPU",
    strategies.CPU: None,
    **{law.value: law.feature for law in Law},
}
_VARIANTS: dict[str, dict[str, str | None]] = {
    "tensorflow": {
        **_COMMON_VARIANTS,
        strategies.XLA: "jit_compile",
        strategies.XLA_GRAD: "jit_compile",
        strategies.NO_XLA: None,
        strategies.LOOP: "custom training loop",
        "hierarchical": "HierarchicalCopyAllReduce",
        "reduce-to-one": "ReductionToOneDevice",
        "ring": "CommunicationImplementation.RING",
        "auto": None,
    },
    "jax": {**_COMMON_VARIANTS, strategies.XLA: "jit_compile", strategies.NO_XLA: "jit_compile=False"},
}

# Ordinary training is fit() with nothing but these. A fault that shows in it is taken to affect everyone.
ORDINARY = frozenset(
    ["Dense", "Conv2D", "MaxPooling2D", "SGD", "Adam", ONE_DEVICE_KIND]
    + [kinds[strategies.MIRRORED] for kinds in STRATEGY_KINDS.values()]
)


def _variants_of(strategy: strategies.Strategy) -> list[str]:
    variants = strategy.loop, strategy.xla, strategy.precision, strategy.communication, strategy.device, strategy.law
    return list(filter(None, variants))


def has_strategy(backend: str, strategy: str) -> bool:
    """Whether the backend can run the strategy on any machine."""
    parsed = strategies.parse_strategy(strategy)
    return parsed.kind in STRATEGY_KINDS[backend] and all(each in _VARIANTS[backend] for each in _variants_of(parsed))


def kind_feature(kind: str, backend: str) -> str:
    """What a backend calls a kind of strategy. One that it lacks keeps the name that it has elsewhere."""
    return next(kinds[kind] for kinds in (STRATEGY_KINDS[backend], *STRATEGY_KINDS.values()) if kind in kinds)


def variant_feature(variant: str, backend: str) -> str | None:
    """Like `kind_feature` for a variant, or None if the variant asks for the backend's default."""
    return next(known[variant] for known in (_VARIANTS[backend], *_VARIANTS.values()) if variant in known)


def in_words_of(backend: str, feature: str) -> str:
    """Translates another backend's name for a kind of strategy, such as MirroredStrategy into DataParallel."""
    kinds = (kind for known in STRATEGY_KINDS.values() for kind, name in known.items() if name == feature)
    return next((kind_feature(kind, backend) for kind in kinds), feature)


def _strategy_features(strategy: str, backend: str) -> list[str]:
    """The kind of the strategy, followed by its variants' features."""
    parsed = strategies.parse_strategy(strategy)
    variants = (variant_feature(each, backend) for each in _variants_of(parsed))
    return [kind_feature(parsed.kind, backend), *filter(None, variants)]


@dataclass(frozen=True)
class Features:
    """What one case tests, in the words of one backend."""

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
        """The features on the default backend."""
        of_strategy = _strategy_features(strategy, DEFAULT_BACKEND)
        of_workload = declared or ([workload] if own else [])
        names = tuple(dict.fromkeys([*of_workload, *of_strategy]))
        return cls(names, of_strategy[0], _unusual(of_workload), _unusual(of_strategy), own, bool(declared))

    def on(self, backend: str, strategy: str) -> "Features":
        """Translates the features that a case with this strategy has on the default backend."""
        if backend == DEFAULT_BACKEND:
            return self
        before, after = (_strategy_features(strategy, each) for each in (DEFAULT_BACKEND, backend))
        kept = (each for each in self.names if each in self.of_workload or each not in before)
        return replace(self, names=tuple(dict.fromkeys([*kept, *after])), kind=after[0], of_strategy=_unusual(after))

    @property
    def distinctive(self) -> tuple[str, ...]:
        """What sets the case apart from ordinary training."""
        return self.of_workload + self.of_strategy

    @property
    def ways_to_use(self) -> list[tuple[str, ...]]:
        """Each combination of features that makes the case relevant to a user."""
        ways = [(each, *self.of_strategy) for each in self.of_workload] or [self.of_strategy]
        return [tuple(dict.fromkeys(each)) for each in ways]  # a law may need one of the workload's own features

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

    A fault of BatchNormalization thus does not count against mixed_bfloat16, although one case has both. One device
    never speaks alone for a feature that is also tested under a strategy, since a layout means nothing there.
    """

    def nearest(among: Mapping[str, Features]) -> list[str]:
        distances = {case: each.distance(used) for case, each in among.items() if feature in each.names}
        least = min(distances.values(), default=None)
        return [case for case, distance in distances.items() if distance == least]

    distributed = {case: each for case, each in cases.items() if each.kind != ONE_DEVICE_KIND}
    chosen = {*nearest(cases), *nearest(distributed)}
    return [case for case in cases if case in chosen]


def cases_of_other_backends(backend: str, own: Mapping[str, bool]) -> set[str]:
    """The cases whose strategy the backend lacks, so that an answer about it can do without them.

    `own` says of each case whether it is the user's. Those stay needed unless their workload has another strategy that
    the backend has, since one device alone does not speak for a strategy.
    """
    parts = {case: case.rpartition("/")[::2] for case in own}
    spread = {
        workload
        for workload, strategy in parts.values()
        if has_strategy(backend, strategy) and strategies.parse_strategy(strategy).kind != strategies.SINGLE
    }
    return {
        case
        for case, (workload, strategy) in parts.items()
        if not has_strategy(backend, strategy) and (workload in spread or not own[case])
    }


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
