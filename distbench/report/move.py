"""What a report says first about a move between backends: what it fixes, what it breaks and how fast it is."""

import statistics
from collections.abc import Iterator, Sequence

from distbench.core.wording import listing
from distbench.judge.backends import backend_title
from distbench.judge.outcome import Outcome
from distbench.judge.sides import Side
from distbench.judge.speed import SpeedChange
from distbench.judge.upgrade import CaseComparison, Change, Upgrade, gone_between


def introduction(upgrade: Upgrade) -> str:
    return f"This is a move between backends, from {backend_title(upgrade.old)} to {backend_title(upgrade.new)}."


def effects(upgrade: Upgrade) -> str:
    """Names the cases that the move fixes, breaks, changes or loses."""
    cases, new = upgrade.cases, backend_title(upgrade.new)
    regressed = [case for case in cases if case.change is Change.REGRESSED]
    fixed = [case for case in cases if not case.new.faults and gone_between(case.old, case.new)]
    sentences = [
        f"It fixes {_names(fixed) or 'none of these cases'}.",
        f"It breaks {_names([case for case in regressed if not case.only_on_new_backend]) or 'none'}.",
    ]
    if not any(case.gives_evidence for case in cases):
        sentences = [f"No case could be judged on {new}."]
    if wrong := _names([case for case in regressed if case.only_on_new_backend]):
        sentences.append(f"Of the cases that only {new} runs, it trains {wrong} wrongly.")
    if changed := listing(case.outcomes[1].workload for case in cases if case.reference_change):
        sentences.append(f"The backends give different results on one device for {changed}.")
    for side, name in ((Side.OLD, backend_title(upgrade.old)), (Side.NEW, new)):
        if right := listing(case.outcomes[1].workload for case in cases if case.right is side):
            sentences.append(f"{name} is right for {right}.")
    if lost := _names([case for case in cases if case.only_on_old_backend]):
        sentences.append(f"{new} does not run {lost}.")
    return " ".join(sentences)


def _names(cases: Sequence[CaseComparison]) -> str:
    return listing(case.case for case in cases)


def speed(upgrade: Upgrade) -> str:
    """How much faster or slower the new backend is, and how long each takes to compile. Only paired timings count."""
    timed = [case for case in upgrade.cases if case.speed and case.speed.pairs]
    if not timed:
        return "No case was timed in pairs, so nothing is known about the speed."
    old, new = backend_title(upgrade.old), backend_title(upgrade.new)
    before, after = (_span([compile_seconds(case.outcomes[side]) for case in timed], ".1f") for side in (0, 1))
    gains = listing(_gains(timed)) or f"not shown to be faster or slower than {old}"
    return f"{new} is {gains}. Compiling takes {after} s on {new}, against {before} s on {old}."


def _gains(timed: Sequence[CaseComparison]) -> Iterator[str]:
    for change in (SpeedChange.FASTER, SpeedChange.SLOWER):
        ratios = [case.speed.ratio for case in timed if case.speed and case.speed.change is change]
        if factors := [max(each, 1 / each) for each in ratios]:
            middle = f" (median {statistics.median(factors):.2f})" if len(factors) > 2 else ""
            cases = f"{len(factors)} case{'' if len(factors) == 1 else 's'}"
            yield f"{_span(factors, '.2f')} times {change}{middle} in {cases}"


def _span(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys([format(min(values), form), format(max(values), form)]))


def compile_seconds(outcome: Outcome) -> float:
    """How much longer the first step took than a usual one."""
    return outcome.scores.first_step_seconds - outcome.scores.step_seconds
