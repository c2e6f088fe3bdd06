"""Times in pairs what a sweep's results claim about speed: steps, drift, and faster but wrong."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from distbench.core.errors import StackError
from distbench.core.schema import ONE_DEVICE, Pairing, Record
from distbench.core.stack_names import order, track_of
from distbench.judge.faster import is_wrong
from distbench.judge.history import histories
from distbench.judge.outcome import outcome
from distbench.judge.pace import key_of, paces, speeds_of
from distbench.judge.speed import unpaired
from distbench.measure.pairing import SpeedComparison, looks_large, sample
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.measure.timing import Side, lacks_reference_timing, lacks_timing, with_timings
from distbench.project.cases import Case
from distbench.store.store import Store

_ComparisonKey = tuple[str, str, Case]
"""The new side, the old one, and the case."""

# How many comparisons a case has on a stack, on average at most: the stack before, and one that only the whole
# history shows. The count is needed before that history is.
_RIVALS = 2


class Confirmer:
    """Each comparison gets one pair, and a large change as many as it takes. The rest is up to `seconds` a stack."""

    def __init__(
        self,
        servers: ServerPool,
        store: Store,
        cases: Sequence[Case],
        stacks: Collection[str],
        progress: Progress,
        *,
        seconds: float = 0,
        top_up: bool = False,
        since: str = "",
        cases_in_all: int = 0,
    ) -> None:
        """Pairs of these stacks from before `since` are timed afresh. `cases_in_all` counts other jobs' too."""
        self._servers, self._store, self._cases, self._stacks, self._progress = servers, store, cases, stacks, progress
        self._seconds, self._top_up, self._since = seconds, top_up, since
        self._comparisons = _RIVALS * max(len(cases), cases_in_all) * len(stacks)
        self._pairings = {
            key_of(each): each
            for each in store.pairings()
            if each.measured_at >= since or not self._is_ours(each.old, each.new)
        }
        self._done: set[_ComparisonKey] = set()

    def owed(self, stack: str | None) -> set[str]:
        """The stacks that `time_stack` would run; or, without a stack, `confirm_rest`."""
        wanted = self._steps(stack) if stack else set(self._wanted()) - self._done
        sides = {side for each in wanted if self._is_due(each) for side in each[:2]} - {ONE_DEVICE}
        return sides | {stack} if stack and any(self._untimed(stack)) else sides

    def pass_over(self, stack: str) -> None:
        """Another job has done its `time_stack`."""
        self._done.update(self._steps(stack))

    def time_stack(self, stack: str) -> None:
        """Against the stack before. A case's first pair also gives its record's own timing."""
        self._sample(self._steps(stack), self._seconds)
        for case, record in self._untimed(stack):  # a workload's reference comes first
            self._progress.begin(f"timing {case.name} on {stack}")
            side = Side(self._servers.get(stack), case)
            self._store.put(with_timings(record, side, lambda case: self._record(stack, case)))

    def confirm_rest(self) -> None:
        """What only the whole history shows. One finding can move where the next drift is counted from."""
        seconds = self._seconds
        while wanted := sorted(
            set(self._wanted()) - self._done, key=lambda each: (order(each[0]), each[1], each[2].name)
        ):
            seconds = self._sample([each for each in wanted if each[:2] == wanted[0][:2]], seconds)

    def _steps(self, stack: str) -> list[_ComparisonKey]:
        return [(stack, before, case) for case in self._cases if (before := self._before(stack, case))]

    def _untimed(self, stack: str) -> Iterator[tuple[Case, Record]]:
        for case in self._cases:
            if (record := self._record(stack, case)) and (lacks_timing(record) or lacks_reference_timing(record)):
                yield case, record

    def _record(self, stack: str, case: Case) -> Record | None:
        return self._store.record_of(case, stack)

    def _before(self, stack: str, case: Case) -> str | None:
        if (record := self._record(stack, case)) is None or record.failure:
            return None
        records = filter(None, (self._record(name, case) for name in reversed(self._store.stacks())))
        # Another job may be about to time one of ours.
        timed = (
            each.stack.name for each in records if each.timing or (self._is_ours(each.stack.name) and not each.failure)
        )
        earlier = (name for name in timed if track_of(name) == track_of(stack) and order(name) < order(stack))
        return max(earlier, key=order, default=None)

    def _is_ours(self, *sides: str) -> bool:
        return any(side in self._stacks for side in sides)

    def _wanted(self) -> Iterator[_ComparisonKey]:
        cases = {case.name: case for case in self._cases}
        records = (self._record(stack, case) for stack in self._store.stacks() for case in self._cases)
        speeds = speeds_of(self._pairings.values())
        for history in histories(map(outcome, filter(None, records))):
            for name, cells in history.cases.items():
                for pace in paces((cell.outcome for cell in cells.values()), speeds):
                    rivals = [pace.before, pace.start, *(pace.rivals if is_wrong(pace.outcome) else [])]
                    for rival in filter(None, rivals):
                        sides = [rival.name, pace.outcome.stack]
                        old, new = sides if rival.name == ONE_DEVICE else sorted(sides, key=order)
                        if self._is_ours(old, new):
                            yield new, old, cases[name]

    def _sample(self, wanted: list[_ComparisonKey], seconds: float) -> float:
        self._done.update(wanted)
        speed_comparisons = [
            comparison for each in wanted if self._is_due(each) and (comparison := self._comparison(each))
        ]
        self._servers.wait()
        left = sample(speed_comparisons, seconds, self._progress, self._keep)
        for comparison in speed_comparisons:
            if comparison.failed:
                self._progress.say(f"{comparison.name} could not be timed in pairs: {comparison.failed.failure.reason}")
            elif (speed := comparison.speed).changed:
                self._progress.say(
                    f"{comparison.name}: {speed.change}, step time {speed.ratio:.2f}x ({speed.interval})"
                )
        return left

    def _pairing(self, wanted: _ComparisonKey) -> Pairing | None:
        new, old, case = wanted
        return self._pairings.get((case.name, case.version, old, new))

    def _is_due(self, wanted: _ComparisonKey) -> bool:
        if (pairing := self._pairing(wanted)) is None:
            return True
        speed = speeds_of([pairing])[key_of(pairing)]
        return not speed.settled and (self._top_up or looks_large(speed))

    def _comparison(self, wanted: _ComparisonKey) -> SpeedComparison | None:
        """None if a side does not install."""
        (new, old, case), pairing = wanted, self._pairing(wanted)
        try:
            side = Side(self._servers.get(new), case)
            other = side.on_one_device if old == ONE_DEVICE else Side(self._servers.get(old), case)
        except StackError as error:
            self._progress.say(f"{case.name} on {new} stays unconfirmed against {old}: {error}")
            return None
        comparisons = max(self._comparisons, pairing.comparisons if pairing else 1)
        return SpeedComparison(
            other, side, unpaired(1.0, 1.0), comparisons, least_pairs=1, pairs=list(pairing.pairs if pairing else ())
        )

    def _keep(self, comparison: SpeedComparison) -> None:
        own = comparison.pairs[-1][1]
        pairing = self._store.add_pairs(comparison.pairing(), self._since)
        comparison.pairs = list(pairing.pairs)
        self._pairings[key_of(pairing)] = pairing
        record = self._record(pairing.new, comparison.new.case)
        if record and lacks_timing(record):
            self._store.put(replace(record, timing=own))
