"""What a bisection found, as it is stored."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from distbench.core.schema import Commit


class Traceable(NamedTuple):
    """Something that a bisection can follow."""

    case: str
    kind: str
    part: str = ""


@dataclass(frozen=True, slots=True)
class BisectionStage:
    """The result of one stage of a bisection: the stack `before` lacks the change, and the stack `after` has it."""

    level: str
    """What this stage searched: "releases", "nightlies", "wheels" or "commits"."""
    before: str
    after: str
    among: int
    """How many stacks could have brought the change when this stage began."""
    measured: int
    """How many of those the search looked at."""
    undecided: tuple[str, ...] = ()
    """The stacks between `before` and `after`, for which measuring gave no answer."""


@dataclass(frozen=True, slots=True)
class Bisection:
    """The result of a search for the release or commit that introduced or fixed a finding."""

    workload: str
    strategy: str
    version: str
    good: str
    bad: str
    measured_at: str
    kind: str
    """The kind of the finding that was searched for, or "changed" or "slower"."""
    cause: str
    change: Literal["introduced", "fixed"]
    blamed: Literal["keras", "tensorflow", "jax", "either", "both"] | None
    """The package that made the change, or None if that is not known.

    "either" means that upgrading either package is enough, and "both" that it takes the two together.
    """
    narrowings: tuple[BisectionStage, ...]
    """The stages of the search, with the coarsest first."""
    commit: Commit | None
    """The Keras commit that made the change, or None if several remain or no commit is known."""
    confirmed: bool
    """Whether the two stacks around the change gave the same answers when they were measured again."""
    monotonic: bool
    """False if the search saw the finding come and go more than once. The result is then the last change seen."""
    notes: tuple[str, ...] = ()
    part: str = ""
    """In a workload that has `parts`: the part whose finding or change was followed."""

    @property
    def case(self) -> str:
        return f"{self.workload}/{self.strategy}"

    @property
    def followed(self) -> Traceable:
        return Traceable(self.case, self.kind, self.part)

    @property
    def has_commit(self) -> bool:
        """Whether the search came down to one commit and confirmed it. A release is not enough."""
        return self.commit is not None and self.first_bad == self.commit.hash

    @property
    def first_bad(self) -> str | None:
        """The hash of the commit that made the change, or else the name of the first stack that has it.

        It is None unless the search came down to one stack and confirmed it.
        """
        last = self.narrowings[-1]
        if last.undecided or not self.confirmed:
            return None
        return self.commit.hash if self.commit and not self.commit.approximate else last.after
