"""Strategy names, written KIND+VARIANT+VARIANT. Each backend turns them into its own strategies."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from distbench.core.errors import WorkloadError
from distbench.core.laws import Law

SINGLE = "single"
MIRRORED, MULTIWORKER, CENTRAL_STORAGE = "mirrored", "multiworker", "central-storage"
PARAMETER_SERVER, SHARDED = "parameter-server", "sharded"
ONE_DEVICE, TPU = "one-device", "tpu"

# Written KIND-N, for N replicas. In one-device-N, N is the device's index instead.
REPLICATED_KINDS = (MIRRORED, MULTIWORKER, CENTRAL_STORAGE, PARAMETER_SERVER)

# The axes of the mesh of `sharded-AxB`. Each batch is split along the first, and a layout splits weights along either.
BATCH_AXIS, MODEL_AXIS = "batch", "model"

# Tracing time grows with every replica; one machine holds far fewer devices than this.
MAX_REPLICAS = 64
_COUNT = "[1-9][0-9]{0,8}"

XLA, XLA_GRAD, NO_XLA, LOOP = "xla", "xla-grad", "no-xla", "loop"
CPU = "cpu"

# The environment variable with the TPU's address. Without one, a framework would ask a cloud's metadata server.
TPU_VARIABLE = "DISTBENCH_TPU"

# With "0", the framework neither locks the TPU nor initialises libtpu.
TPU_LOAD_VARIABLE = "TPU_LOAD_LIBRARY"

# The environment variable that says whether a cluster's jobs ask for GPUs, as 1 or 0. With it, the login node and the
# jobs install the same stacks, whichever GPUs each of them can see.
GPU_NODES_VARIABLE = "DISTBENCH_GPU_NODES"


class _Variant(NamedTuple):
    setting: str
    """The field of `Strategy` that the variant sets. A name may have only one variant for each field."""
    kinds: tuple[str, ...] = ()
    """The kinds of strategy that accept the variant. It is empty if all of them do."""


_CPU_OR_GPU_KINDS = (SINGLE, ONE_DEVICE, *REPLICATED_KINDS, SHARDED)
_VARIANTS = {
    XLA: _Variant("xla"),
    XLA_GRAD: _Variant("xla"),
    NO_XLA: _Variant("xla"),
    "bf16": _Variant("precision"),
    "fp16": _Variant("precision"),
    LOOP: _Variant("loop"),
    "nccl": _Variant("communication", (MIRRORED, MULTIWORKER)),
    "hierarchical": _Variant("communication", (MIRRORED,)),
    "reduce-to-one": _Variant("communication", (MIRRORED,)),
    "ring": _Variant("communication", (MULTIWORKER,)),
    "auto": _Variant("communication", (MULTIWORKER,)),
    "gpu": _Variant("device", _CPU_OR_GPU_KINDS),
    CPU: _Variant("device", _CPU_OR_GPU_KINDS),
    **{law.value: _Variant("law") for law in Law},
}


@dataclass(frozen=True)
class Strategy:
    """A parsed strategy name. Each field from `xla` on holds the name of a variant, or is empty."""

    kind: str
    replicas: int = 1
    """The number of replicas, or of devices in a mesh. For `tpu` it stays 1, since only the TPU knows the number."""
    first_device: int = 0
    """The index of the first device that is used. It is the N of `one-device-N`, and 0 otherwise."""
    model_parts: int = 1
    """The length of the mesh's model axis. It is the B of `sharded-AxB`, and 1 otherwise."""
    xla: str = ""
    precision: str = ""
    loop: str = ""
    communication: str = ""
    device: str = ""
    law: str = ""

    @property
    def workers(self) -> int:
        """How many processes take part in the training."""
        return self.replicas if self.kind == MULTIWORKER else 1

    @property
    def compiles(self) -> bool:
        """Whether a variant switches XLA on, for the whole step or for the gradients alone."""
        return self.xla in (XLA, XLA_GRAD)

    @property
    def reference(self) -> str:
        """The name of the strategy to compare with: one device of the same kind, with the same precision and loop."""
        return "+".join(filter(None, [SINGLE, self.precision, self.loop, CPU if self.device == CPU else ""]))

    @property
    def is_reference(self) -> bool:
        return self == parse_strategy(self.reference)


@functools.cache
def parse_strategy(name: str) -> Strategy:
    """Parses a name such as `mirrored-2+bf16`, or raises a WorkloadError that says what is wrong with it."""
    base, *variants = name.split("+")
    plain = _parse_kind(base, name)
    settings: dict[str, Any] = {}
    for variant in variants:
        if variant not in _VARIANTS:
            raise WorkloadError(f"strategy {name!r} has no variant {variant!r}; there are {', '.join(_VARIANTS)}")
        setting, kinds = _VARIANTS[variant]
        if kinds and plain.kind not in kinds:
            raise WorkloadError(f"strategy {name!r} cannot have +{variant}, which is for {', '.join(kinds)}")
        if setting in settings:
            raise WorkloadError(f"strategy {name!r} cannot have both +{settings[setting]} and +{variant}")
        settings[setting] = variant
    # fit() compiles a whole step or nothing, so compiling only the gradients needs a custom loop.
    if settings.get("xla") == XLA_GRAD:
        settings["loop"] = LOOP
    return replace(plain, **settings)


def _parse_kind(base: str, name: str) -> Strategy:
    """Parses the part of a name before its variants. `name` is the whole name, for error messages."""
    if base in (SINGLE, TPU):
        return Strategy(base)
    if mesh := re.fullmatch(rf"{SHARDED}-({_COUNT})x({_COUNT})", base):
        strategy = Strategy(SHARDED, int(mesh[1]) * int(mesh[2]), model_parts=int(mesh[2]))
    elif index := re.fullmatch(rf"{ONE_DEVICE}-(0|{_COUNT})", base):
        strategy = Strategy(ONE_DEVICE, first_device=int(index[1]))
    elif count := re.fullmatch(rf"({'|'.join(REPLICATED_KINDS)})-({_COUNT})", base):
        strategy = Strategy(count[1], int(count[2]))
    else:
        known = ", ".join([SINGLE, *(f"{kind}-N" for kind in (*REPLICATED_KINDS, ONE_DEVICE)), f"{SHARDED}-AxB", TPU])
        raise WorkloadError(f"unknown strategy {name!r}; the strategies are {known}, such as mirrored-2")
    if max(strategy.replicas, strategy.first_device) > MAX_REPLICAS:
        raise WorkloadError(f"strategy {name!r} asks for more than the limit of {MAX_REPLICAS} replicas")
    return strategy


# The environment variable that is set if the machine has a GPU which a stack should see.
GPU_VARIABLE = "DISTBENCH_EXPECT_GPU"


@dataclass(frozen=True)
class WorkerSlot:
    """One worker's place in a training that spans several nodes."""

    addresses: tuple[str, ...]
    worker: int
    on_node: int
    """The worker's index among those of its node, which is also the index of its GPU."""
    most_on_node: int
    """The largest number of workers that any one node runs."""


# Keras's name for the dtype policy of each precision variant.
PRECISION_POLICIES = {"bf16": "mixed_bfloat16", "fp16": "mixed_float16"}
