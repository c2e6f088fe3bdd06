"""From stored outcomes alone: the newest stack that is safe for some cases, and what speaks against each newer one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from distbench.core.findings import Judgement
from distbench.judge.outcome import Outcome
from distbench.judge.pace import Speeds
from distbench.judge.policy import Policy
from distbench.judge.speed import Speed
from distbench.judge.upgrade import Comparison, Decision, Upgrade, compare

Stored = Mapping[tuple[str, str], Outcome]
"""By case and stack."""


@dataclass(frozen=True)
class Candidate:
    stack: str
    upgrade: Upgrade
    unmeasured: list[str]
    untimed: bool
    """Whether any case's speed was not timed against the start itself."""

    @property
    def decision(self) -> Decision:
        decision = self.upgrade.decision
        return Decision.UNDECIDED if self.unmeasured and decision is Decision.GO else decision


@dataclass(frozen=True)
class Advice:
    start: str | None
    cases: list[str]
    candidates: list[Candidate]
    """The newest first, down to the first that is safe."""

    @property
    def safe(self) -> Candidate | None:
        return next((each for each in self.candidates if each.decision is Decision.GO), None)


def advise(
    start: str | None, newer: Sequence[str], cases: list[str], stored: Stored, speeds: Speeds, policy: Policy
) -> Advice:
    """From `start`, safe is what `check` would give a go. Without one, it is to have no fault at all."""
    candidates = []
    for place in reversed(range(len(newer))):
        stack, compared, unmeasured, untimed = newer[place], [], [], False
        for case in cases:
            old, new = stored.get((case, start or stack)), stored.get((case, stack))
            if not (old and new and old.version == new.version):
                unmeasured.append(case)
                continue
            direct = speeds.get((case, new.version, old.stack, stack))
            untimed |= bool(start) and not direct
            way = [old.stack, *(each for each in newer[: place + 1] if (case, each) in stored)]
            speed = (direct or _on_the_way(new, way, speeds)) if start else None
            compared.append(policy.apply(_compared(old, new, speed, from_nothing=not start)))
        candidates.append(Candidate(stack, Upgrade(start or "", stack, compared), unmeasured, untimed))
        if candidates[-1].decision is Decision.GO:
            break
    return Advice(start, cases, candidates)


def _compared(old: Outcome, new: Outcome, speed: Speed | None, *, from_nothing: bool) -> Comparison:
    if from_nothing and new.judgement.faults:
        old = old._replace(judgement=Judgement(()))
    return compare(old, new, speed if old.judgement.trained and new.judgement.trained else None)


def _on_the_way(new: Outcome, way: list[str], speeds: Speeds) -> Speed | None:
    """The confirmed changes from each stack to the next, taken together. The other steps may have undone them."""
    steps = list(filter(None, (speeds.get((new.case, new.version, *two)) for two in itertools.pairwise(way))))
    changes = [each for each in steps if each.changed]
    if not changes:
        return None
    ratio, low, high = (math.prod(getattr(each, name) for each in changes) for name in ("ratio", "low", "high"))
    with_all = math.prod(each.ratio for each in steps)
    return Speed(ratio, min(low, with_all), max(high, with_all), min(each.pairs for each in changes))
