"""What the chief asks of a node. Each message has a ticket, and its answer has the same one."""

from dataclasses import dataclass
from typing import Any

from distbench.core.schema import Hardware
from distbench.runtime.protocol import Job


@dataclass(frozen=True)
class Introduce:
    """Answered with an Identity."""


@dataclass(frozen=True)
class Identity:
    hardware: Hardware
    code: tuple[str, ...]
    """The version of each file of the suite, which covers the data files that it names."""


@dataclass(frozen=True)
class Prepare:
    """Install and import a stack. Answered with its packages."""

    stack: str


@dataclass(frozen=True)
class Open:
    """Take a seat: a session of one worker. Answered with that worker's address."""

    slot: int
    stack: str


@dataclass(frozen=True)
class Piece:
    """The next part of a file in the seat's scratch folder."""

    slot: int
    name: str
    data: bytes


@dataclass(frozen=True)
class Run:
    """Answered with a Reply."""

    slot: int
    job: Job[Any]
    file: int
    """The job's, by its place in the suite: the nodes need not have the same folders."""


@dataclass(frozen=True)
class Close:
    """Answered once the seat's processes have ended."""

    slot: int


Message = Introduce | Prepare | Open | Piece | Run | Close
