"""The requests that the chief sends to a node. Each is sent with an id, and its answer carries the same id."""

from dataclasses import dataclass
from typing import Any

from distbench.core.hardware import Hardware
from distbench.runtime.protocol import Job


@dataclass(frozen=True)
class Introduce:
    """Asks for the node's hardware and code. The answer is an Identity."""


@dataclass(frozen=True)
class Identity:
    """What must be the same on a node as on the chief."""

    hardware: Hardware
    code: tuple[str, ...]
    """The version of each file of the suite, which covers the data files that it names."""


@dataclass(frozen=True)
class Prepare:
    """Asks the node to install a stack and start its server. The answer is the versions of the stack's packages."""

    stack: str


@dataclass(frozen=True)
class Open:
    """Opens a slot on the node, which is a session that runs one worker. The answer is that worker's address."""

    slot: int
    stack: str


@dataclass(frozen=True)
class FileChunk:
    """Appends data to a file in the slot's scratch folder."""

    slot: int
    name: str
    data: bytes


@dataclass(frozen=True)
class Run:
    """Runs a job on the slot's worker. The answer is a Reply."""

    slot: int
    job: Job[Any]
    file: int
    """The index of the job's workload file in the suite. A path would not do, since it may differ between nodes."""


@dataclass(frozen=True)
class Close:
    """Closes a slot. The answer comes once the slot's processes have ended."""

    slot: int


Message = Introduce | Prepare | Open | FileChunk | Run | Close
