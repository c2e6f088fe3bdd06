"""Measures a suite on two stacks, and judges the move from one to the other."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

from distbench.errors import WorkloadError
from distbench.judge import thresholds as t
from distbench.judge.accepted import Policy
from distbench.judge.faster import is_wrong, races_one_device
from distbench.judge.outcome import outcome
from distbench.judge.pace import key_of
from distbench.judge.speed import IDENTICAL, Speed, unpaired
from distbench.judge.upgrade import Comparison, Upgrade, compare
from distbench.measure.causes import REPEATS_AFTER_A_CRASH, died_natively, has_outside_cause
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.pairing import Duel, sample
from distbench.measure.progress import Progress
from distbench.measure.reuse import Kept, digest
from distbench.measure.suite import Case, Selection, Suite
from distbench.measure.threads import in_background
from distbench.measure.timing import Side, TimingFailed, take_turns
from distbench.measure.worker import Worker
from distbench.records.schema import ONE_DEVICE, Record, Timing
from distbench.stacks.finder import Finder
from distbench.stacks.install import install
from distbench.stacks.machine import fell_back_to_cpu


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
) -> Upgrade:
    """`seconds` is what timing may spend beyond the pairs that it owes."""
    extra = suite.requires()
    stacks = list(dict.fromkeys([finder.find(old), finder.find(new)]))  # one, if they are the same
    for line in finder.resolved:
        progress.say(line)
    installing = [
        in_background(functools.partial(install, each, finder.lock(each), extra, progress.say)) for each in stacks
    ]
    installs = [each.result() for each in installing]
    with contextlib.ExitStack() as cleanup:
        workers = [cleanup.enter_context(Worker(each, log)) for each in installs]
        kept = {worker: Kept(worker, suite, force=force) for worker in workers}
        progress.begin("loading the workloads")
        declared = [each.result() for each in [in_background(each.cases) for each in kept.values()]]
        if differing := sorted({case.name for case in declared[0]} ^ {case.name for case in declared[-1]}):
            raise WorkloadError(f"these cases exist on only one of the two stacks: {', '.join(differing)}")
        checking = _Check(kept, selection.of(declared[0]), policy, progress)
        checking.measure_fidelity()
        if len(workers) > 1:
            checking.time(seconds)
    unmatched = selection.unmatched(declared[0])
    notes = finder.resolved + [note for each in installs if (note := each.note())] + checking.notes()
    if left_out := selection.left_out(declared[0]):
        notes.append(left_out)
    elif unmatched:
        notes.append(f"The cases are {', '.join(case.name for case in declared[0])}")
    cases = [policy.apply(each) for each in checking.comparisons()]
    stale = list(policy.stale(cases, [case.name for case in declared[0]]))
    return Upgrade(stacks[0].name, stacks[-1].name, cases, unmatched, notes, stale)


class _Check:
    def __init__(self, kept: dict[Worker, Kept], cases: list[Case], policy: Policy, progress: Progress) -> None:
        self._kept, self._cases, self._policy, self._progress = kept, cases, policy, progress
        self._old, self._new = next(iter(kept)), next(reversed(kept))
        sides = [Side(worker, case) for case in cases for worker in kept]
        self._records = {side: record for side in sides if (record := kept[side.worker].get(side.case))}
        self._reused = dict(self._records)
        self._missing = [side for side in sides if side not in self._records]
        self._duels: dict[tuple[Side, Side], Duel] = {}

    def measure_fidelity(self) -> None:
        self._progress.expect(len(self._missing))
        self._progress.begin("training")
        for worker, case, record in measure_fidelity([(side.worker, side.case) for side in self._missing]):
            self._records[Side(worker, case)] = self._kept[worker].put(record)
            self._progress.finish(record)

    def time(self, seconds: float) -> None:
        duels = [duel for case in self._cases for duel in self._duels_of(case)]
        self._duels = {(duel.old, duel.new): duel for duel in duels}
        store = self._kept[self._new].pairs_with(self._kept[self._old])
        earlier = {key_of(each): each for each in store.pairings()}
        for duel in duels:
            duel.comparisons = len(duels)
            duel.budget = self._policy.budget_for(duel.new.case.name, self._new.installed.stack.name)
            pairing = earlier.get(key_of(duel.pairing()))
            if pairing and all(side in self._reused or side not in self._records for side in (duel.old, duel.new)):
                duel.pairs = list(pairing.pairs)
        # Or each repeat would spend the time again, and look for an alarm until it found one.
        spent = store.folder.with_name(f"spent-{digest([duel.name for duel in duels], seconds)}")
        fresh = any(side in self._missing for duel in duels for side in (duel.old, duel.new))

        def keep(duel: Duel) -> None:
            store.put_pairing(duel.pairing())

        sample(duels, seconds if fresh or not spent.exists() else 0, self._progress, keep, one_blocks=True)
        spent.parent.mkdir(parents=True, exist_ok=True)
        spent.touch()
        for duel in duels:
            if duel.failed and duel.failed.side in self._records:
                self._blame(duel.failed)

    def _blame(self, failed: TimingFailed) -> None:
        """A failure in timing is the case's verdict, unless it came of having two processes, or of chance."""
        side, failure = failed.side, failed.failure
        if repeats := REPEATS_AFTER_A_CRASH if died_natively(failure) else int(has_outside_cause(failure)):
            try:
                for _ in range(repeats):
                    take_turns(side)
                return
            except TimingFailed as again:
                failure = again.failure
        self._records[side] = self._kept[side.worker].put(replace(self._records[side], failure=failure))

    def _duels_of(self, case: Case) -> list[Duel]:
        old, new = Side(self._old, case), Side(self._new, case)
        if self._records[new].failure:
            return []
        duels, result = [], outcome(self._records[new])
        if not self._records[old].failure:
            least = (
                t.FEWEST_PAIRS if case.own_file else int(is_wrong(result) and not is_wrong(outcome(self._records[old])))
            )
            duels.append(Duel(old, new, self._apart(old, new), least_pairs=least, faster_matters=is_wrong(result)))
        if races_one_device(result) and not self._records[new].reference_failure:
            apart = self._apart(new.on_one_device, new)
            if apart.ratio < t.PROCESS_NOISE:
                duels.append(Duel(new.on_one_device, new, apart, least_pairs=1))
        return duels

    def _apart(self, *sides: Side) -> Speed:
        times = [self._records[side].rough_step_seconds if side in self._records else 0.0 for side in sides]
        return unpaired(*times) if all(times) else unpaired(1.0, 1.0)

    def comparisons(self) -> list[Comparison]:
        found = []
        for case in self._cases:
            sides = Side(self._old, case), Side(self._new, case)
            old, new = (outcome(self._timed(side)) for side in sides)
            duel, race = self._duels.get(sides), self._duels.get((sides[1].on_one_device, sides[1]))
            speed = None
            if not any(self._records[side].failure for side in sides):
                speed = duel.speed if duel else IDENTICAL
            failure = self._records[sides[1]].failure
            compared = compare(old, new, speed, race.speed if race else None)
            found.append(replace(compared, traceback=failure.detail if failure else ""))
        return found

    def _timed(self, side: Side) -> Record:
        one = side.on_one_device
        return replace(
            self._records[side], timing=self._timing(side), reference_timing=self._timing(one) if one != side else None
        )

    def _timing(self, side: Side) -> Timing | None:
        """All its processes' blocks, and the least that any took to compile."""
        own = [pair[sides.index(side)] for sides, duel in self._duels.items() if side in sides for pair in duel.pairs]
        if not own:
            return None
        blocks = tuple(block for each in own for block in each.step_seconds)
        return Timing(blocks, min(each.compile_seconds for each in own), max(each.peak_bytes for each in own))

    def notes(self) -> list[str]:
        notes = [
            f"{duel.name} could not be timed in pairs: {duel.failed.failure.reason}"
            for duel in self._duels.values()
            if duel.failed and duel.against != ONE_DEVICE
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
        timed = [self._records[duel.new].devices for duel in self._duels.values() if duel.pairs]
        if any(devices and "CPU" in devices.kind and len(devices.names) > 1 for devices in timed):
            notes.append(
                "Logical CPU devices share the same cores: they show the framework's overhead, not hardware scaling"
            )
        if self._reused:
            since = min(record.measured_at for record in self._reused.values())
            notes.append(
                f"{len(self._reused)} of {len(self._records)} trainings are from an earlier check, the first of "
                f"{since[:16].replace('T', ' ')} UTC; --force measures them again"
            )
        return notes
