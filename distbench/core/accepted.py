"""One entry of a project's accepted findings, as its pyproject.toml has it."""

import fnmatch
from dataclasses import dataclass
from datetime import date

from distbench.core.findings import Finding
from distbench.core.patterns import matches


@dataclass(frozen=True)
class Accepted:
    case: str
    """A glob, as for --case."""
    finding: str
    """A finding's kind or verdict, CHANGED or SLOWER."""
    reason: str
    expires: date | None = None
    """The last day on which it holds."""
    stack: str = "*"
    size: float | None = None
    extent: float | None = None
    figures: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return f"{self.finding} in {self.case}"

    def is_for(self, case: str) -> bool:
        return matches(case, [self.case])

    def holds(self, case: str, stack: str, today: date) -> bool:
        return self.is_for(case) and fnmatch.fnmatchcase(stack, self.stack) and today <= (self.expires or date.max)

    def names(self, finding: Finding) -> bool:
        return self.finding in (finding.kind, finding.verdict)
