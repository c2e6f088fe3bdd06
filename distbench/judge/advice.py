"""Finds, from stored outcomes alone, the newest stack that is safe for some cases, and why each newer one is not."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from distbench.core.findings import Judgement
from distbench.judge.outcome import Outcome
from distbench.judge.policy import Policy
from distbench.judge.speed import Speed
from distbench.judge.speed_history import Speeds
from distbench.judge.upgrade import CaseComparison, Decision, Upgrade, compare

StoredOutcomes = Mapping[tuple[str, str], Outcome]
"""Outcomes by the name of the case and the name of the stack."""


@dataclass(frozen=True)
class Candidate:
    """A stack that the user could move to, with the judgement of that move."""

    stack: str
    upgrade: Upgrade
    unmeasured: list[str]
    """The cases that cannot be compared, because an outcome is missing or the two have different versions."""
    untimed: bool
    """Whether any case lacks a paired timing of this stack directly against the starting stack."""

    @property
    def decision(self) -> Decision:
        """The upgrade's decision, except that a go becomes undecided if any case is unmeasured."""
        decision = self.upgrade.decision
        return Decision.UNDECIDED if self.unmeasured and decision is Decision.GO else decision


@dataclass(frozen=True)
class Advice:
    start: str | None
    """The stack that the user is on, or None if they named none."""
    cases: list[str]
    candidates: list[Candidate]
    """The stacks that were considered, from the newest down to the first that is safe."""

    @property
    def safe(self) -> Candidate | None:
        """The newest candidate that gets a go, or None if none does."""
        return next((each for each in self.candidates if each.decision is Decision.GO), None)


def advise(
    start: str | None, newer: Sequence[str], cases: list[str], stored: StoredOutcomes, speeds: Speeds, policy: Policy
) -> Advice:
    """Judges the stacks in `newer`, which is ordered oldest first, from the newest down until one is safe.

    With a `start`, a stack is safe if `check` would give the move to it a go. Without one, it must have no fault.
    """
    candidates = []
    for index in reversed(range(len(newer))):
        stack, compared, unmeasured, untimed = newer[index], [], [], False
        for case in cases:
            old, new = stored.get((case, start or stack)), stored.get((case, stack))
            if not (old and new and old.version == new.version):
                unmeasured.append(case)
                continue
            direct = speeds.get((case, new.version, old.stack, stack))
            untimed |= bool(start) and not direct
            path = [old.stack, *(each for each in newer[: index + 1] if (case, each) in stored)]
            speed = (direct or _chained_speed(new, path, speeds)) if start else None
            compared.append(policy.apply(_compare_case(old, new, speed, without_start=not start)))
        candidates.append(Candidate(stack, Upgrade(start or "", stack, compared), unmeasured, untimed))
        if candidates[-1].decision is Decision.GO:
            break
    return Advice(start, cases, candidates)


def _compare_case(old: Outcome, new: Outcome, speed: Speed | None, *, without_start: bool) -> CaseComparison:
    """Compares two outcomes. Without a starting stack the old side is taken as fault-free, so every fault is new."""
    if without_start and new.judgement.faults:
        old = old._replace(judgement=Judgement(()))
    return compare(old, new, speed if old.judgement.trained and new.judgement.trained else None)


def _chained_speed(new: Outcome, path: list[str], speeds: Speeds) -> Speed | None:
    """Estimates the speed change along `path` as the product of the confirmed changes between neighbouring stacks.

    The unconfirmed changes may have undone the confirmed ones, so the interval is widened to include the product of all
    ratios. Returns None if no change is confirmed.
    """
    steps = list(
        filter(None, (speeds.get((new.case, new.version, *neighbours)) for neighbours in itertools.pairwise(path)))
    )
    changes = [each for each in steps if each.changed]
    if not changes:
        return None
    ratio, low, high = (math.prod(getattr(each, name) for each in changes) for name in ("ratio", "low", "high"))
    overall_ratio = math.prod(each.ratio for each in steps)
    return Speed(ratio, min(low, overall_ratio), max(high, overall_ratio), min(each.pairs for each in changes))
