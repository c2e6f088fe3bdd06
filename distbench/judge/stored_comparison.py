"""Compares one case on two stacks from the summary, over all machines. site/static/compare.js repeats these rules."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from distbench.core.findings import Difference, Judgement, Verdict
from distbench.core.stack_names import backend_name
from distbench.judge.conditions import narrowest_triggers
from distbench.judge.history import split_case
from distbench.judge.narrowing import separately
from distbench.judge.outcome import Outcome, Scores
from distbench.judge.policy import Policy
from distbench.judge.speed import Speed
from distbench.judge.summary import CaseSummary, Result, Summary, TimedPair
from distbench.judge.upgrade import CaseComparison, Change, compare_given


@dataclass(frozen=True)
class StoredComparison:
    """What the stored results say about moving one case from one stack to another."""

    case: CaseSummary
    worst: CaseComparison | None
    """The most serious comparison on any machine or between stand-ins, or None if there is nothing to compare."""
    measured: bool
    """Whether both stacks have results. If not, the nearest measured stacks on either side may stand in for one."""
    blocks: bool
    likely: bool
    """Whether only the old stack lacks results, and the move from each of its stand-ins would pass."""
    dispensable: bool = False
    """Whether it is a supplementary case that lacks results, and nothing that was measured speaks against the move."""
    worse_parts: tuple[str, ...] = ()
    """The parts, or combinations of parts, that get worse or change. There are none if the workload as a whole does."""

    @property
    def may_block(self) -> bool:
        return bool(self.worst and self.worst.blocks)

    @property
    def in_doubt(self) -> bool:
        return not self.dispensable and (not (self.measured and self.worst) or bool(self.worst and self.worst.doubt))

    @property
    def ways_to_get_worse(self) -> list[tuple[str, ...]]:
        """Each combination of features that is hit if the case blocks."""
        features = self.case.features
        return [separately([each]) + features.of_strategy for each in self.worse_parts] or features.ways_to_use

    def has_tested(self, feature: str) -> bool:
        """Whether the case had the feature on the new stack. It may be a part that the release lacks."""
        return feature not in self.case.parts or bool(self.worst and feature in self.worst.new.parts)


class StoredComparer:
    """Compares cases between the stacks of a summary, which it takes by their index."""

    def __init__(self, summary: Summary, policy: Policy) -> None:
        self._summary, self._policy = summary, policy
        self._compared: dict[tuple[str, tuple[str, ...], int, int, bool], CaseComparison | None] = {}

    def compare(self, case: CaseSummary, old: int | None, new: int) -> StoredComparison:
        """Without an `old` stack, or if its backend cannot run the case, every fault of the new one counts as new."""
        if old is not None and backend_name(self._summary.stacks[old].track) in case.lacking:
            old = None
        olds, news = self._stand_ins(case, new if old is None else old), self._stand_ins(case, new)
        if old is None:
            pairs = [(each, each) for each in news]
        else:  # stand-ins for two stacks in one gap are not compared against the direction of the move
            pairs = [(one, other) for one in olds for other in news if (other - one) * (new - old) >= 0]
        found = []
        for pair in pairs:  # one stack stands in for many, so the same pairs come up again
            if (key := (case.case, case.chosen_parts, *pair, old is None)) not in self._compared:
                self._compared[key] = self._between(case, *pair, from_nothing=old is None)
            found.append(self._compared[key])
        compared = list(filter(None, found))
        worst = _most_serious(compared)
        is_complete = news == [new] and bool(found) and all(found)
        measured = is_complete and (old is None or olds == [old])
        blocks = is_complete and all(each.blocks for each in compared)
        likely = is_complete and not measured and not any(each.blocks or each.doubt for each in compared)
        if worst:
            is_harmless = not any(each.blocks for each in compared)
        else:
            is_harmless = not any(case.states[each.state].judgement.faults for at in news for each in case.by_stack[at])
        dispensable = case.is_supplementary and not measured and is_harmless
        parts = (
            [part for each in compared if each.blocks for part in self._worse_parts(case, each)] if case.parts else []
        )
        worse_parts = () if "" in parts else tuple(dict.fromkeys(parts))
        return StoredComparison(case, worst, measured, blocks, likely, dispensable, worse_parts)

    def _worse_parts(self, case: CaseSummary, compared: CaseComparison) -> Iterator[str]:
        """Yields the parts for which a comparison blocks, and "" if it does for the workload as a whole."""
        for finding in compared.blocking_findings:
            yield from narrowest_triggers(finding, compared.old, compared.new)
        if Difference.CHANGED in compared.grounds:
            old, new = (
                next(
                    result.reference
                    for result in case.by_stack[self._summary.index_of[each.stack]]
                    if self._summary.machines[result.machine] == each.machine
                )
                for each in compared.outcomes
            )
            yield from case.changed_parts(old, new)
        if Difference.SLOWER in compared.grounds:
            yield ""

    def _stand_ins(self, case: CaseSummary, stack: int) -> list[int]:
        """The stack itself if it has results, or else the measured stacks on both sides of it on its track.

        The user's own cases get no stand-ins, since the user can measure them.
        """
        if stack in case.by_stack:
            return [stack]
        measured = list(case.by_stack)
        place = bisect.bisect(measured, stack)
        if place in (0, len(measured)) or case.features.own:
            return []
        before, after = measured[place - 1 : place + 1]
        return [before, after] if self._summary.stacks[before].track == self._summary.stacks[after].track else []

    def _between(self, case: CaseSummary, old: int, new: int, *, from_nothing: bool) -> CaseComparison | None:
        """The most serious of the comparisons between two measured stacks, or None if their versions differ."""
        olds, news = case.by_stack[old], case.by_stack[new]
        if case.states[olds[0].state].version != case.states[news[0].state].version:
            return None
        speed = self._speed(case, old, new)
        found = []
        for before, after, change in _machine_pairs(case, olds, news):
            one, other = self._outcome(case, before), self._outcome(case, after)
            if from_nothing and other.judgement.faults:
                one = one._replace(judgement=Judgement(()))
            timed = speed if one.judgement.trained and other.judgement.trained else None
            compared = replace(compare_given(one, other, change, timed), essential=case.features.essential)
            found.append(self._policy.apply(compared))
        return _most_serious(found)

    def _outcome(self, case: CaseSummary, result: Result) -> Outcome:
        state, stack = case.states[result.state], self._summary.stacks[result.stack].name
        workload, strategy = split_case(case.case)
        return Outcome(
            workload,
            strategy,
            stack,
            state.version,
            "",
            state.own_file,
            None,
            state.judgement,
            None,
            Scores(),
            Scores(),
            self._summary.machines[result.machine],
        )

    def _speed(self, case: CaseSummary, old: int, new: int) -> Speed | None:
        """The most certain slowdown that any one machine's timings give. Timings of two machines are never combined."""
        stacks, found = self._summary.stacks, []
        for machine in dict.fromkeys(each.machine for each in case.speeds):
            pairs = [each for each in case.speeds if each.machine == machine]
            speed = _direct_speed(pairs, old, new)
            # Where nothing is confirmed between the stacks, the change between their Keras releases counts.
            for one, other in ((old, new), (stacks[old].keras_release, stacks[new].keras_release)):
                if not speed and one is not None and other is not None and stacks[one].track == stacks[other].track:
                    speed = _direct_speed(pairs, one, other) or _chained_speed(pairs, one, other)
            found.append(speed)
        return max(filter(None, found), key=lambda each: each.low, default=None)


def _machine_pairs(
    case: CaseSummary, olds: Sequence[Result], news: Sequence[Result]
) -> Iterator[tuple[Result, Result, str | None]]:
    """Pairs each machine's new result with an old one, and says how the results on one device changed.

    A machine that lacks the old stack borrows the worst old result of another. Results on one device are compared
    across machines only if no machine ran both stacks. A skip does not count where another machine ran the case.
    """

    def ran(results: Sequence[Result]) -> list[Result]:
        return [each for each in results if case.states[each.state].judgement.verdict is not Verdict.SKIPPED]

    old_on, new_runs = {each.machine: each for each in ran(olds)}, ran(news)
    shares_a_machine = any(each.machine in old_on for each in new_runs)
    for after in [each for each in news if each.machine in old_on or each in new_runs] or news:
        before = old_on.get(after.machine, olds[0])
        comparable = before.machine == after.machine or not shares_a_machine
        yield before, after, case.changes[before.reference][after.reference] if comparable else None


def _most_serious(compared: list[CaseComparison]) -> CaseComparison | None:
    return compared[0] if len(compared) == 1 else max(compared, key=_seriousness, default=None)


def _seriousness(compared: CaseComparison) -> tuple[bool, bool, bool, float]:
    return compared.blocks, compared.change is Change.REGRESSED, bool(compared.doubt), compared.new.verdict.severity


def _direct_speed(pairs: Sequence[TimedPair], old: int, new: int) -> Speed | None:
    forwards = next((each.speed for each in pairs if (each.old, each.new) == (old, new)), None)
    return forwards or next((each.speed.inverse for each in pairs if (each.new, each.old) == (old, new)), None)


def _chained_speed(pairs: Sequence[TimedPair], old: int, new: int) -> Speed | None:
    """Estimates the change between two stacks of a track as the product of the confirmed changes on the way.

    The way takes the shortest steps that were timed. The unconfirmed ones may have undone the confirmed ones, so the
    interval is widened to include the product of all ratios. Returns None if no change is confirmed.
    """
    if old > new:
        backwards = _chained_speed(pairs, new, old)
        return backwards.inverse if backwards else None
    steps, reached = [], old
    for each in sorted(pairs, key=lambda each: (each.new, -each.old)):
        if reached <= each.old < each.new <= new:
            steps.append(each.speed)
            reached = each.new
    if not (changes := [each for each in steps if each.changed]):
        return None
    ratio, low, high = (math.prod(getattr(each, name) for each in changes) for name in ("ratio", "low", "high"))
    overall = math.prod(each.ratio for each in steps)
    fewest_pairs = min(each.pairs for each in changes)
    return Speed(ratio, min(low, overall), max(high, overall), fewest_pairs, old_seconds=changes[0].old_seconds)
