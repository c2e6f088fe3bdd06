"""What an exploration has tried and found."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from distbench.core.findings import Finding
from distbench.diagnose.explore.features import Combination


class Status(StrEnum):
    """What became of a failure. The values are those of `status` in the JSON."""

    NEW = "new"
    LISTED = "listed"
    """It matches an entry in the list of faults."""
    REPEAT = "repeat"
    """It is like a new fault that this exploration has found already."""
    INVALID = "invalid"
    """It fails or cannot be judged on one device, and nothing shows that Keras is to blame."""
    NOT_CONFIRMED = "not confirmed"
    """It did not show when it was measured again."""
    UNFINISHED = "unfinished"
    """The exploration ended while it was being shrunk."""


@dataclass
class Find:
    """One failure, with the fewest features that are known to show it."""

    candidate: int
    features: Combination
    finding: Finding
    status: Status = Status.UNFINISHED
    same_as: tuple[str, ...] = ()
    """The ids of the listed faults that it matches, or the workload of the new fault that it repeats."""
    workload: str = ""
    """The name of its class, if it was written to a file."""
    file: Path | None = None
    repro: Path | None = None
    script_shows_fault: bool | None = None


@dataclass
class Exploration:
    stack: str
    seed: int
    folder: Path
    feature_count: int = 0
    """How many features there are to draw from."""
    tried: set[str] = field(default_factory=set)
    """The names of the features that were part of a measured case."""
    candidates: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    """The verdicts of the candidates' cases."""
    shrinking_cases: int = 0
    """The cases that were measured to shrink and confirm failures."""
    avoided: int = 0
    """The cases that were passed over, since they hold a combination that is known to fail."""
    finds: list[Find] = field(default_factory=list)
    seconds: float = 0.0
    interrupted: bool = False

    def having(self, status: Status) -> list[Find]:
        return [each for each in self.finds if each.status is status]
