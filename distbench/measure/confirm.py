"""Confirms a sweep's speed results by timing them in pairs.

That covers changes from one stack to the next, small changes that add up, cases that are faster but wrong, and the same
release of Keras on two backends.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from distbench.core.errors import StackError
from distbench.core.schema import ONE_DEVICE, Pairing, Record
from distbench.core.stack_names import backend_name, label, order, track_of
from distbench.judge.backends import DEFAULT_BACKEND, keras_stack, keras_track
from distbench.judge.faster import drifted_or_collapsed
from distbench.judge.history import histories
from distbench.judge.outcome import outcome
from distbench.judge.speed import unpaired
from distbench.judge.speed_history import pairing_key, speed_history, speeds_of
from distbench.measure.pairing import SpeedComparison, deserves_more_pairs, sample
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.measure.timing import CaseOnStack, is_timed, lacks_reference_timing, lacks_timing, with_timings
from distbench.project.cases import Case
from distbench.store.store import Store

_ComparisonKey = tuple[str, str, Case]
"""The new stack's name, the old stack's name or ONE_DEVICE, and the case."""

# An upper estimate of the average number of comparisons for a case on a stack: one with the previous stack, and one
# that only the whole history calls for. The intervals need the total before that history exists.
_COMPARISONS_PER_CASE = 2


class SweepTimer:
    """Decides which speed comparisons a sweep needs, times them in pairs, and stores the pairs.

    Every comparison gets one pair, and one that looks like a large change gets more, whatever they cost. Any further
    pairs must fit in `seconds` for each stack.
    """

    def __init__(
        self,
        servers: ServerPool,
        store: Store,
        cases: Sequence[Case],
        stacks: Collection[str],
        progress: Progress,
        *,
        seconds: float = 0,
        resume_unsettled: bool = False,
        since: str = "",
        cases_in_all_shards: int = 0,
    ) -> None:
        """Loads the stored pairs, except those that involve `stacks` and are older than `since`, which are timed again.

        With `resume_unsettled`, comparisons that an earlier run left unsettled get further pairs too.
        `cases_in_all_shards` includes the cases of other jobs, since they all share one chance of a false alarm.
        """
        cases = [case for case in cases if is_timed(case.strategy)]
        self._servers, self._store, self._cases, self._stacks, self._progress = servers, store, cases, stacks, progress
        self._seconds, self._resume_unsettled, self._since = seconds, resume_unsettled, since
        self._comparison_count = _COMPARISONS_PER_CASE * max(len(cases), cases_in_all_shards) * len(stacks)
        self._pairings = {
            pairing_key(each): each
            for each in store.pairings()
            if each.measured_at >= since or not self._is_in_sweep(each.old, each.new)
        }
        self._done: set[_ComparisonKey] = set()

    def stacks_to_time(self, stack: str | None) -> set[str]:
        """The names of the stacks that `time_stack(stack)` would run, or `confirm_rest` if `stack` is None."""
        keys = self._comparisons_with_previous(stack) if stack else set(self._comparisons_from_history()) - self._done
        sides = {side for each in keys if self._needs_pairs(each) for side in each[:2]} - {ONE_DEVICE}
        return sides | {stack} if stack and any(self._untimed_records(stack)) else sides

    def mark_timed(self, stack: str) -> None:
        """Notes that another job has run `time_stack` for this stack, so that `confirm_rest` does not repeat it."""
        self._done.update(self._comparisons_with_previous(stack))

    def time_stack(self, stack: str) -> None:
        """Times each case on this stack against the previous stack.

        A case's first pair also supplies the timing in its record. Whatever still lacks a timing is then timed alone.
        """
        self._sample(self._comparisons_with_previous(stack), self._seconds)
        for case, record in self._untimed_records(stack):  # the reference is first, so the others reuse its timing
            self._progress.begin(f"timing {case.name} on {stack}")
            side = CaseOnStack(self._servers.get(stack), case)
            self._store.put(with_timings(record, side, lambda case: self._record(stack, case)))

    def confirm_rest(self) -> None:
        """Times the comparisons that only the whole history calls for, such as gradual changes and faster but wrong.

        The list is worked out again after each two stacks, because a confirmed change moves the stack from which the
        next gradual change is counted.
        """
        seconds = self._seconds
        while pending := sorted(
            set(self._comparisons_from_history()) - self._done, key=lambda each: (order(each[0]), each[1], each[2].name)
        ):
            seconds = self._sample([each for each in pending if each[:2] == pending[0][:2]], seconds)

    def _comparisons_with_previous(self, stack: str) -> list[_ComparisonKey]:
        return [(stack, before, case) for case in self._cases if (before := self._previous_stack(stack, case))]

    def _untimed_records(self, stack: str) -> Iterator[tuple[Case, Record]]:
        for case in self._cases:
            if (record := self._record(stack, case)) and (lacks_timing(record) or lacks_reference_timing(record)):
                yield case, record

    def _record(self, stack: str, case: Case) -> Record | None:
        return self._store.record_of(case, stack)

    def _previous_stack(self, stack: str, case: Case) -> str | None:
        """The nearest earlier stack of the track on which the case is timed or will be.

        It is None if there is none, or if the case has no successful record on `stack`.
        """
        if (record := self._record(stack, case)) is None or record.failure:
            return None
        if record.carried and record.timing and not self._store.own_record_of(case, stack):
            return None  # it runs the very code that was timed on the stack that it comes from
        records = filter(None, (self._record(name, case) for name in reversed(self._store.stacks())))
        # A stack of this sweep counts even without a timing, because another job may be about to time it.
        timed = (
            each.stack.name
            for each in records
            if each.timing or (self._is_in_sweep(each.stack.name) and not each.failure)
        )
        earlier = (name for name in timed if track_of(name) == track_of(stack) and order(name) < order(stack))
        return max(earlier, key=order, default=None)

    def _is_in_sweep(self, *sides: str) -> bool:
        return any(side in self._stacks for side in sides)

    def _comparisons_from_history(self) -> Iterator[_ComparisonKey]:
        cases = {case.name: case for case in self._cases}
        records = (self._record(stack, case) for stack in self._store.stacks() for case in self._cases)
        speeds = speeds_of(self._pairings.values())
        for history in histories(map(outcome, filter(None, records))):
            for name, cells in history.cases.items():
                for pace in speed_history((cell.outcome for cell in cells.values()), speeds):
                    rivals = [pace.before, pace.start, *(pace.rivals if drifted_or_collapsed(pace.outcome) else [])]
                    for rival in filter(None, rivals):
                        sides = [rival.name, pace.outcome.stack]
                        old, new = sides if rival.name == ONE_DEVICE else sorted(sides, key=order)
                        if self._is_in_sweep(old, new):
                            yield new, old, cases[name]
        yield from self._comparisons_between_backends()

    def _comparisons_between_backends(self) -> Iterator[_ComparisonKey]:
        """Each case that this machine has timed with one release of Keras on the default backend and on another."""
        for new in self._store.stacks():
            track = track_of(new)
            if backend_name(new) == DEFAULT_BACKEND or track != keras_track(backend_name(new)):
                continue
            old = keras_stack(label(new, track), DEFAULT_BACKEND)
            for case in self._cases if self._is_in_sweep(old, new) else ():
                if all((record := self._record(stack, case)) and record.timing for stack in (old, new)):
                    yield new, old, case

    def _sample(self, keys: list[_ComparisonKey], seconds: float) -> float:
        """Times the comparisons that need pairs, reports the changes, and returns the seconds that are left."""
        self._done.update(keys)
        speed_comparisons = [
            comparison for each in keys if self._needs_pairs(each) and (comparison := self._speed_comparison(each))
        ]
        self._servers.wait()
        seconds_left = sample(speed_comparisons, seconds, self._progress, self._store_pairs)
        for comparison in speed_comparisons:
            if comparison.failed:
                self._progress.say(f"{comparison.name} could not be timed in pairs: {comparison.failed.failure.reason}")
            elif (speed := comparison.speed).changed:
                self._progress.say(
                    f"{comparison.name}: {speed.change}, step time {speed.ratio:.2f}x ({speed.interval})"
                )
        return seconds_left

    def _pairing(self, key: _ComparisonKey) -> Pairing | None:
        new, old, case = key
        return self._pairings.get((case.name, case.version_on(new), old, new))

    def _needs_pairs(self, key: _ComparisonKey) -> bool:
        if (pairing := self._pairing(key)) is None:
            return True
        speed = speeds_of([pairing])[pairing_key(pairing)]
        return not speed.settled and (self._resume_unsettled or deserves_more_pairs(speed))

    def _speed_comparison(self, key: _ComparisonKey) -> SpeedComparison | None:
        """Starts both sides' servers and returns their comparison, or None if a stack fails to install or import."""
        (new, old, case), pairing = key, self._pairing(key)
        try:
            side = CaseOnStack(self._servers.get(new), case)
            other = side.on_one_device if old == ONE_DEVICE else CaseOnStack(self._servers.get(old), case)
        except StackError as error:
            self._progress.say(f"{case.name} on {new} stays unconfirmed against {old}: {error}")
            return None
        comparisons = max(self._comparison_count, pairing.comparisons if pairing else 1)
        return SpeedComparison(
            other, side, unpaired(1.0, 1.0), comparisons, least_pairs=1, pairs=list(pairing.pairs if pairing else ())
        )

    def _store_pairs(self, comparison: SpeedComparison) -> None:
        """Stores the comparison's pairs.

        If the new side's record has no timing yet, it gets that of the latest pair.
        """
        new_side_timing = comparison.pairs[-1][1]
        pairing = self._store.add_pairs(comparison.pairing(), self._since)
        comparison.pairs = list(pairing.pairs)
        self._pairings[pairing_key(pairing)] = pairing
        record = self._record(pairing.new, comparison.new.case)
        if record and lacks_timing(record):
            self._store.put(replace(record, timing=new_side_timing))
