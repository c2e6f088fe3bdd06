"""Strategy names. `distbench.train.devices` turns them into TensorFlow strategies."""

import functools
import re
from dataclasses import dataclass

from distbench.errors import WorkloadError

SINGLE = "single"

# Kinds that are written KIND-N, for N replicas.
REPLICATED_KINDS = ("mirrored",)

# Tracing time grows with every replica; one machine holds far fewer devices than this.
MAX_REPLICAS = 64


@dataclass(frozen=True)
class Strategy:
    kind: str
    replicas: int


@functools.cache
def parse_strategy(name: str) -> Strategy:
    if name == SINGLE:
        return Strategy(SINGLE, 1)
    match = re.fullmatch(r"([a-z-]+)-([1-9][0-9]{0,8})", name)
    if not match or match[1] not in REPLICATED_KINDS:
        known = ", ".join([SINGLE, *(f"{kind}-N" for kind in REPLICATED_KINDS)])
        raise WorkloadError(f"unknown strategy {name!r}; the strategies are {known}, such as mirrored-2")
    if int(match[2]) > MAX_REPLICAS:
        raise WorkloadError(f"strategy {name!r} asks for more than the limit of {MAX_REPLICAS} replicas")
    return Strategy(match[1], int(match[2]))
