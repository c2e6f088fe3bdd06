"""Measures one case on the stacks that a bisection asks about, and says which of them have the symptom."""

import math
from collections.abc import Sequence
from dataclasses import replace

from distbench.core.errors import StackError
from distbench.core.findings import Difference
from distbench.core.stack_names import Stack, order
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.outcome import Outcome, outcome
from distbench.judge.speed import Speed, unpaired
from distbench.judge.speed_history import pairing_key
from distbench.judge.symptom import Symptom
from distbench.measure.carrying.carrier import Carrier
from distbench.measure.confirm import SweepTimer
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.job_runner import Alteration
from distbench.measure.pairing import SpeedComparison, take_pair
from distbench.measure.progress import Progress
from distbench.measure.server import StackServer
from distbench.measure.server_pool import ServerPool
from distbench.measure.timing import CaseOnStack
from distbench.project.cases import Case
from distbench.store.store import Store

# A stack is timed until its confidence interval excludes the midpoint between the fast and the slow end. After this
# many pairs, its point estimate decides instead.
_MAX_PAIRS_PER_PROBE = 4


class Prober:
    """Measures one case on any stack. Results go into the store, and stored results are reused.

    The symptom of one part needs only that part to be trained. That is far quicker, but is no record of the case.
    """

    def __init__(self, servers: ServerPool, store: Store, carrier: Carrier, case: Case, progress: Progress) -> None:
        self._carrier = carrier
        self._servers, self._store, self.case, self.progress = servers, store, case, progress
        self.measured: dict[str, Stack] = {}
        """Every stack whose record was used, whether newly measured or stored, by name."""
        self._of_parts: dict[tuple[str, ...], dict[str, Outcome]] = {}
        """The outcomes of trainings with only some parts, by those parts and by stack."""

    def stored(self, stack: Stack) -> Outcome | None:
        record = self._store.record_of(self.case, stack.name)
        return outcome(record) if record else None

    def outcome(self, stack: Stack, *, afresh: bool = False) -> Outcome:
        """The case's outcome on a stack. It is measured if none is stored or can be carried, or if `afresh` is set."""
        if afresh or not (found := self.stored(stack)):
            self.progress.begin(f"training on {stack.name}")
            found = (
                self._train(self._carrier.quickest_server(stack, self.case)) if afresh else self._carry_or_train(stack)
            )
        self.measured[stack.name] = stack
        return found

    def _carry_or_train(self, stack: Stack) -> Outcome:
        self._carrier.carry(stack, [self.case])
        return self.stored(stack) or self._train(self._carrier.server_for(stack, [self.case]))

    def _train(self, server: StackServer) -> Outcome:
        [(_, _, record)] = measure_fidelity([(server, self.case)])
        return outcome(self._store.put(record))

    def _outcome_with(self, parts: tuple[str, ...], stack: Stack, *, afresh: bool) -> Outcome:
        """An outcome that covers these parts, or the whole workload if there are none."""
        if not parts or (not afresh and self.stored(stack)):
            return self.outcome(stack, afresh=afresh)
        outcomes = self._of_parts.setdefault(parts, {})
        if afresh or stack.name not in outcomes:
            self.progress.begin(f"training {listing(parts)} on {stack.name}")
            server = self._carrier.quickest_server(stack, self.case)
            [(_, _, record)] = measure_fidelity([(server, self.case)], Alteration(parts=parts))
            # As in a workload that was split, these parts are the trigger of whatever goes wrong with them.
            outcomes[stack.name] = outcome(replace(record, culprits=record.culprits or (record,)))
        return outcomes[stack.name]

    def has(self, symptom: Symptom, stack: Stack, *, afresh: bool = False) -> bool | None:
        """Whether a stack has the symptom, or None if that cannot be decided. The answer is also shown to the user."""
        try:
            found = self._outcome_with(symptom.needed_parts, stack, afresh=afresh)
            answer = self._is_slow(symptom, found) if symptom.kind == Difference.SLOWER else symptom.shows_in(found)
            evidence = str(found.judgement.verdict)
            if answer and not symptom.finding:
                evidence = f"{evidence}, but {'slower' if symptom.kind == Difference.SLOWER else 'with other results'}"
        except StackError as error:
            answer, evidence = None, str(error)
        answer_text = {True: "has it", False: "lacks it", None: "cannot be told"}[answer]
        subject = f" ({stack.commit.subject})" if stack.commit and stack.commit.subject else ""
        self.progress.say(f"{stack.name}{subject} {answer_text}: {evidence}")
        return answer

    def known(self, symptom: Symptom, stacks: Sequence[Stack]) -> dict[int, bool | None]:
        """What earlier trainings say about the symptom, by index in `stacks`. The two ends are left out."""
        if symptom.kind == Difference.SLOWER:
            return {}
        names = {*self._store.stacks(), *self._store.carried.stacks()}
        of_parts = self._of_parts.get(symptom.needed_parts, {})
        stored = {
            index: (self.stored(each) if each.name in names else None) or of_parts.get(each.name)
            for index, each in enumerate(stacks)
        }
        return {index: symptom.shows_in(each) for index, each in stored.items() if each and 0 < index < len(stacks) - 1}

    def _is_slow(self, symptom: Symptom, found: Outcome) -> bool | None:
        """Whether a stack's step time is nearer to the slow end's than to the fast end's, or None if it did not run.

        Each stack is timed against the fast end.
        """
        fast, slow = symptom.lacking.stack, symptom.having.stack
        if found.stack in (fast, slow) or not found.judgement.trained:
            return found.stack == slow if found.judgement.trained else None
        midpoint = math.sqrt(self.speed(fast, slow, 0).ratio)
        for pairs in range(t.FEWEST_PAIRS, _MAX_PAIRS_PER_PROBE + 1):
            speed = self.speed(fast, found.stack, pairs)
            if not speed.pairs:
                return None
            if not speed.low < midpoint < speed.high:
                break
        return speed.ratio > midpoint

    def speed(self, one: str, other: str, pairs: int | None = None) -> Speed:
        """The step time of `other` divided by that of `one`.

        They are timed until there are `pairs` pairs, counting stored ones. Without `pairs`, they are timed until more
        pairs could not change the result.
        """
        old, new = sorted((one, other), key=order)
        key = self.case.name, self.case.version, old, new
        earlier = next((each for each in self._store.pairings(new) if pairing_key(each) == key), None)
        first, second = (CaseOnStack(self._servers.get(name), self.case) for name in (old, new))
        comparison = SpeedComparison(first, second, unpaired(1.0, 1.0), earlier.comparisons if earlier else 1)
        comparison.pairs = list(earlier.pairs if earlier else ())
        while (
            comparison.can_be_paired
            and not comparison.failed
            and (not comparison.speed.settled if pairs is None else len(comparison.pairs) < pairs)
        ):
            take_pair(comparison, self.progress)
            if not comparison.failed:
                self._store.put_pairing(comparison.pairing())
        return comparison.speed if old == one else comparison.speed.inverse

    def time(self, stacks: Sequence[Stack]) -> None:
        """Times these stacks as `distbench run` would, so that the site can say if the later is faster but wrong."""
        names = [each.name for each in stacks]
        timer = SweepTimer(self._servers, self._store, [self.case], names, self.progress)
        for name in names:
            timer.time_stack(name)
        timer.confirm_rest()
