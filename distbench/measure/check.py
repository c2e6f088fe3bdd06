"""Measures a suite on two stacks, and judges the move from one to the other."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.core.schema import ONE_DEVICE, Record, Timing
from distbench.core.wording import listing
from distbench.judge import thresholds as t
from distbench.judge.coverage import not_tested
from distbench.judge.failures import held_against
from distbench.judge.faster import drifted_or_collapsed, is_timed_against_one_device
from distbench.judge.features import cases_of_other_backends
from distbench.judge.observations import with_shared_leaks
from distbench.judge.outcome import outcome
from distbench.judge.policy import Policy
from distbench.judge.speed import IDENTICAL, Speed, unpaired
from distbench.judge.speed_history import pairing_key
from distbench.judge.table import features_of
from distbench.judge.upgrade import CaseComparison, Upgrade, compare
from distbench.measure import TRIGGER_SECONDS
from distbench.measure.carrying.between_two import TwoStacks
from distbench.measure.check_cache import CheckCache, digest
from distbench.measure.crashes import repeat_after_native_crash
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.follow_up import FollowUp
from distbench.measure.pairing import SpeedComparison, sample
from distbench.measure.progress import Progress
from distbench.measure.server import StackServer
from distbench.measure.timing import BothSides, CaseOnStack, TimingFailed, activities_of, is_timed, time_alone
from distbench.measure.witnesses import WitnessStacks
from distbench.project.cases import Case, Selection, known_cases
from distbench.project.suite import Suite
from distbench.runtime.protocol import Reply
from distbench.stacks.finder import Finder
from distbench.stacks.pair import install_pair
from distbench.system.machine import fell_back_to_cpu
from distbench.system.threads import in_background


def check(
    finder: Finder,
    old: str,
    new: str,
    suite: Suite,
    selection: Selection,
    log: Path,
    progress: Progress,
    *,
    policy: Policy,
    seconds: float,
    force: bool,
    trigger_seconds: float = TRIGGER_SECONDS,
    outputs: Sequence[Path] = (),
) -> Upgrade:
    """Installs both stacks, trains and times the selected cases on each, and judges the upgrade.

    `seconds` is the time that timing may spend beyond its mandatory pairs, and `trigger_seconds` that for finding the
    triggers of faults. Results of an earlier check are reused, unless `force` is set. `outputs` are the files to
    which the reports will be written.
    """
    pair = install_pair(finder, old, new, suite, progress.say)
    with contextlib.ExitStack() as cleanup:
        servers = [cleanup.enter_context(StackServer(each, log)) for each in pair.installs]
        caches = {server: CheckCache(server, suite, force=force, outputs=outputs) for server in servers}
        progress.begin("loading the workloads")
        declared = [each.result() for each in [in_background(each.cases) for each in caches.values()]]
        declared = [_with_fits_of(other, own) for own, other in zip(declared, reversed(declared), strict=True)]
        if differing := sorted({case.name for case in declared[0]} ^ {case.name for case in declared[-1]}):
            raise WorkloadError(f"these cases exist on only one of the two stacks: {', '.join(differing)}")
        selected = selection.of(declared[0])
        on_new = {case.name: case for case in declared[-1]}
        sides = [(CaseOnStack(servers[0], case), CaseOnStack(servers[-1], on_new[case.name])) for case in selected]
        checking = _Check(caches, sides, policy, progress)
        checking.measure_fidelity(force=force)
        if len(servers) > 1:
            checking.time(seconds)
        cases = checking.follow_up.diagnosed([policy.apply(each) for each in checking.comparisons()], trigger_seconds)
        witnesses = cleanup.enter_context(WitnessStacks(finder, suite, progress))
        cases = checking.follow_up.with_right_sides(cases, trigger_seconds, witnesses)
        cases, of_saving = checking.follow_up.with_saved_models(cases)
        cases = [policy.apply(each) for each in cases]
    unmatched = selection.unmatched(declared[0])
    notes = [*pair.notes, *checking.notes()]
    gaps = [*not_tested(cases, same_stack=len(servers) == 1, shared_batches=checking.shared_batches), *pair.not_tested]
    gaps += [
        *dict.fromkeys(sentence for both in sides for sentence in (both[1].case.not_tested or both[0].case.not_tested)),
        *of_saving,
    ]
    if left_out := selection.left_out(declared[0]):
        notes.append(left_out)
    elif unmatched:
        notes.append(known_cases(declared[0], unmatched))
    if others := [case.name for case in declared[0] if case.own_file and case not in selected]:
        gaps.append(f"Your cases that were not selected: {listing(others)}.")
    stale = list(policy.stale(cases, [case.name for case in declared[0]]))
    names = [each.stack.name for each in pair.installs]
    return Upgrade(names[0], names[-1], cases, unmatched, notes, stale, selection.patterns, gaps)


def _with_fits_of(others: list[Case], cases: list[Case]) -> list[Case]:
    """Adds the cases of the calls of fit() that a script reaches only on the other stack. Here they will fail."""
    names = {case.name for case in cases}
    return [*cases, *(case for case in others if case.program and case.name not in names)]


class _Check:
    """The state of one check: the record of each case on each stack, and the comparisons of their speed."""

    def __init__(
        self, caches: dict[StackServer, CheckCache], cases: list[BothSides], policy: Policy, progress: Progress
    ) -> None:
        self._caches, self._cases, self._policy, self._progress = caches, cases, policy, progress
        self._old, self._new = next(iter(caches)), next(reversed(caches))
        self._is_move = self._old.installed.backend is not self._new.installed.backend
        sides = list(dict.fromkeys(side for both in cases for side in both))
        self._records = {side: record for side in sides if (record := caches[side.server].get(side.case))}
        self._reused = dict(self._records)
        self._missing = [side for side in sides if side not in self._records]
        self._speed_comparisons: dict[BothSides, SpeedComparison] = {}
        self._pair_store = caches[self._new].pairs_with(caches[self._old])
        self._on_the_same_batches: dict[CaseOnStack, Record] = {}
        self._two_stacks = TwoStacks(self._old, self._new)
        self.follow_up = FollowUp(cases, self._pair_store.folder, progress)

    @property
    def shared_batches(self) -> list[str]:
        """The workloads that both stacks trained on the random batches of the old one."""
        return [side.case.workload for side in self._on_the_same_batches]

    def measure_fidelity(self, *, force: bool) -> None:
        """Trains the cases that are not in the cache. On the new stack, it leaves out those that cannot differ there.

        A carried record is not cached, since only the old stack's cache knows which files its training read.
        """
        self._progress.expect(len(self._missing))
        self._progress.begin("training")
        missing = [] if force else [(old, new) for old, new in self._cases if new in self._missing]
        later = {new: old for old, new in missing if self._two_stacks.may_carry(new.case)}
        self._train([side for side in self._missing if side not in later])
        carried = {
            new: record
            for new, old in later.items()
            if (record := self._two_stacks.carried(new.case, self._records[old]))
        }
        self._records |= carried
        self._missing = [side for side in self._missing if side not in carried]
        self._progress.carry(list(carried.values()))
        self._train([side for side in later if side not in carried])
        self._on_the_same_batches = self.follow_up.on_the_same_batches(self._records)
        self._records |= self._on_the_same_batches

    def _train(self, sides: list[CaseOnStack]) -> None:
        for server, case, record in measure_fidelity([(side.server, side.case) for side in sides]):
            self._records[CaseOnStack(server, case)] = self._caches[server].put(record)
            self._progress.finish(record)

    def time(self, seconds: float) -> None:
        """Times the cases in pairs. Pairs from an earlier check are reused where its trainings were reused too."""
        speed_comparisons = [comparison for sides in self._cases for comparison in self._speed_comparisons_of(*sides)]
        self._speed_comparisons = {(comparison.old, comparison.new): comparison for comparison in speed_comparisons}
        store = self._pair_store
        earlier = {pairing_key(each): each for each in store.pairings()}
        for comparison in speed_comparisons:
            comparison.comparisons = len(speed_comparisons)
            comparison.budget = self._policy.budget_for(comparison.new.case.name, self._new.installed.stack.name)
            pairing = earlier.get(pairing_key(comparison.pairing()))
            if pairing and not any(side in self._missing for side in (comparison.old, comparison.new)):
                comparison.pairs = list(pairing.pairs)
        # A marker file records that the optional time has been spent on these comparisons. Without it, every repeat of
        # the check would spend that time again, and keep sampling until it found a false alarm.
        time_spent_marker = store.folder.with_name(
            f"spent-{digest([comparison.name for comparison in speed_comparisons], seconds)}"
        )
        any_newly_trained = any(
            side in self._missing for comparison in speed_comparisons for side in (comparison.old, comparison.new)
        )

        def store_pairs(comparison: SpeedComparison) -> None:
            store.put_pairing(comparison.pairing())

        sample(
            speed_comparisons,
            seconds if any_newly_trained or not time_spent_marker.exists() else 0,
            self._progress,
            store_pairs,
            one_slowdown_blocks=True,
        )
        time_spent_marker.parent.mkdir(parents=True, exist_ok=True)
        time_spent_marker.touch()
        for comparison in speed_comparisons:
            if comparison.failed and comparison.failed.side in self._records:
                self._record_timing_failure(comparison.failed)

    def _record_timing_failure(self, failed: TimingFailed) -> None:
        """Makes a failure in paired timing the case's verdict, unless running two processes or chance caused it.

        To tell, the case is timed again alone if memory or files may be to blame, or if it crashed in native code.
        """
        side = failed.side
        reply: Reply[Timing] = Reply(failure=failed.failure)
        if failed.failure.may_be_caused_by_machine and not failed.failure.is_native_crash:
            reply = time_alone(side)
        else:
            reply, _ = repeat_after_native_crash(reply, lambda: time_alone(side))
        if reply.failure:
            self._records[side] = replace(self._records[side], failure=reply.failure)
            if side not in self._on_the_same_batches:  # such a record holds only for this pair of stacks
                self._caches[side.server].put(self._records[side])

    def _speed_comparisons_of(self, old: CaseOnStack, new: CaseOnStack) -> list[SpeedComparison]:
        """The case's speed comparisons: the new stack against the old, and against one device if the case collapsed."""
        if self._records[new].failure or not is_timed(new.case.strategy):
            return []
        if self._records[new].carried and not new.case.own_file:  # a user's case is also timed beyond its trainings
            return []
        speed_comparisons, result = [], outcome(self._records[new])
        if not self._records[old].failure:
            # Speed is a reason to move to another backend, so a gain is confirmed too, on the cases that concern all.
            shows_gain = self._is_move and features_of(result, {}).essential
            least_pairs = (
                t.FEWEST_PAIRS
                if new.case.own_file or shows_gain
                else int(drifted_or_collapsed(result) and not drifted_or_collapsed(outcome(self._records[old])))
            )
            speed_comparisons.append(
                SpeedComparison(
                    old,
                    new,
                    self._rough_speed(old, new),
                    least_pairs=least_pairs,
                    faster_matters=shows_gain or drifted_or_collapsed(result),
                    activities=activities_of(new.case),
                )
            )
        if is_timed_against_one_device(result) and not self._records[new].reference_failure:
            rough_speed = self._rough_speed(new.on_one_device, new)
            if rough_speed.ratio < t.PROCESS_NOISE:
                speed_comparisons.append(SpeedComparison(new.on_one_device, new, rough_speed, least_pairs=1))
        return speed_comparisons

    def _rough_speed(self, *sides: CaseOnStack) -> Speed:
        """The ratio of the rough step times from the two sides' fidelity trainings, or 1 if either is unknown."""
        times = [self._records[side].rough_step_seconds if side in self._records else 0.0 for side in sides]
        return unpaired(*times) if all(times) else unpaired(1.0, 1.0)

    def comparisons(self) -> list[CaseComparison]:
        found = []
        own = {new.case.name: bool(new.case.own_file) for _, new in self._cases}
        elsewhere = set.intersection(
            *(cases_of_other_backends(each.installed.backend.name, own) for each in self._caches)
        )
        for sides in self._cases:
            before, after = map(self._record_with_timings, sides)
            records = with_shared_leaks(held_against(before, after), after), held_against(after, before)
            old, new = map(outcome, records)
            comparison, against_one_device = (
                self._speed_comparisons.get(sides),
                self._speed_comparisons.get((sides[1].on_one_device, sides[1])),
            )
            speed = None
            if is_timed(new.strategy) and not any(self._records[side].failure for side in sides):
                speed = comparison.speed if comparison else IDENTICAL
            compared = compare(old, new, speed, against_one_device.speed if against_one_device else None)
            essential = features_of(new, {}).essential  # A user's case is essential whatever it declares.
            compared = replace(compared, activities=comparison.activity_speeds if comparison and speed else {})
            found.append(
                replace(compared, records=records, essential=essential, of_other_backend=new.case in elsewhere)
            )
        return found

    def _record_with_timings(self, side: CaseOnStack) -> Record:
        reference = side.on_one_device
        return replace(
            self._records[side],
            timing=self._pooled_timing(side),
            reference_timing=self._pooled_timing(reference) if reference != side else None,
        )

    def _pooled_timing(self, side: CaseOnStack) -> Timing | None:
        """Pools a side's timings from its pairs: all blocks, the shortest compile time and the highest peak memory."""
        timings = [
            pair[sides.index(side)]
            for sides, comparison in self._speed_comparisons.items()
            if side in sides
            for pair in comparison.pairs
        ]
        if not timings:
            return None
        blocks = tuple(block for each in timings for block in each.step_seconds)
        return Timing(blocks, min(each.compile_seconds for each in timings), max(each.peak_bytes for each in timings))

    def notes(self) -> list[str]:
        """The caveats about this check that its report should mention."""
        notes = [
            f"{comparison.name} could not be timed in pairs: {comparison.failed.failure.reason}"
            for comparison in self._speed_comparisons.values()
            if comparison.failed and comparison.against != ONE_DEVICE
        ]
        notes += [
            f"In {record.case} on {record.stack.name}, {record.rare_crash.reason} once, but not in any repeat"
            for record in self._records.values()
            if record.rare_crash
        ]
        if on_cpu := dict.fromkeys(
            side.case.name for side, record in self._records.items() if fell_back_to_cpu(record)
        ):
            notes.append(f"For want of enough GPUs, these ran on the CPU (+gpu would skip them): {', '.join(on_cpu)}")
        timed = [
            self._records[comparison.new].devices for comparison in self._speed_comparisons.values() if comparison.pairs
        ]
        if any(devices and "CPU" in devices.kind and len(devices.names) > 1 for devices in timed):
            notes.append(
                "Logical CPU devices share the same cores: they show the framework's overhead, not hardware scaling"
            )
        notes += dict.fromkeys(note for cache in self._caches.values() for note in cache.notes())
        notes += self._two_stacks.notes(len(self._cases))
        if self._reused:
            since = min(record.measured_at for record in self._reused.values())
            trainings = len(self._reused) + len(self._missing)
            notes.append(
                f"{len(self._reused)} of {trainings} trainings are from an earlier check, the first of "
                f"{since[:16].replace('T', ' ')} UTC; --force measures them again"
            )
        return notes
