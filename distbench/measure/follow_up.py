"""The further trainings that a check's first results call for, in the user's own cases."""

import contextlib
import functools
import itertools
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from distbench.core.findings import Difference, Finding
from distbench.core.schema import Record
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.judge.diagnosis import diagnose, diagnose_change, hidden_faults, naming_triggers
from distbench.judge.faults.matching import KnownFaults
from distbench.judge.history import case_order, split_case
from distbench.judge.sides import Ruling, right_side
from distbench.judge.table import features_of
from distbench.judge.triggers import Diagnosis, TriggerSearch
from distbench.judge.upgrade import CaseComparison
from distbench.measure.check_cache import digest
from distbench.measure.progress import Progress
from distbench.measure.restoring import restore_on_both, with_restoring
from distbench.measure.same_batches import may_have_had_other_batches, train_on_the_same_batches
from distbench.measure.timing import BothSides, CaseOnStack
from distbench.measure.triggers import find_triggers, find_triggers_of_change
from distbench.measure.witnesses import Hearing, WitnessStacks
from distbench.project.sources import names_in_code
from distbench.store.shipped import shipped_summary
from distbench.system.files import write_atomically

T = TypeVar("T")


class FollowUp:
    """Runs those trainings, and keeps their results in `folder` for as long as the records that called for them."""

    def __init__(self, cases: Sequence[BothSides], folder: Path, progress: Progress) -> None:
        self._cases, self._folder, self._progress = cases, folder, progress

    def on_the_same_batches(self, records: Mapping[CaseOnStack, Record]) -> dict[CaseOnStack, Record]:
        """New records for the workloads whose input each stack drew differently."""
        found: dict[CaseOnStack, Record] = {}
        own = [(old, new) for old, new in self._cases if new.case.own_file and old != new]
        for workload, group in itertools.groupby(own, lambda sides: sides[1].case.workload):
            sides = list(group)
            pairs = [(records[old], records[new]) for old, new in sides]
            if any(may_have_had_other_batches(*each) for each in pairs):
                self._progress.begin(f"comparing the batches of {workload}")
                train = functools.partial(train_on_the_same_batches, sides)
                shared = self._kept([_identity(record) for pair in pairs for record in pair], train)
                for both_sides, trained in zip(sides, shared, strict=False):
                    found |= dict(zip(both_sides, trained, strict=True))
        return found

    def diagnosed(self, comparisons: Sequence[CaseComparison], seconds: float) -> list[CaseComparison]:
        """Adds a diagnosis to each case. The searches for triggers share `seconds`, and those that block go first."""
        if not (comparisons and comparisons[0].records):
            return list(comparisons)
        faults = shipped_summary().faults
        old, new = (KnownFaults(faults, each.stack) for each in comparisons[0].records)
        searches_left = sum(_has_faults_to_search(each) + _has_a_change_to_search(each) for each in comparisons)
        deadline, cases, done = time.monotonic() + seconds, {each[1].case.name: each for each in self._cases}, {}

        def search(wanted: bool, subject: object, find: Callable[[float, Progress], TriggerSearch]) -> TriggerSearch:
            nonlocal searches_left
            if not (wanted and seconds):
                return TriggerSearch()
            share, searches_left = (deadline - time.monotonic()) / searches_left, searches_left - 1
            return self._kept((subject, seconds), lambda: find(share, self._progress))

        for case in sorted(comparisons, key=lambda each: not each.blocks):
            assert case.records
            record, (old_side, side) = case.records[1], cases[case.case]
            features = () if case.own else features_of(case.outcomes[1], {}).names
            if case.own and case.is_of_law and case.new.faults:  # a class such as a loss cannot be switched off
                features = tuple(new.parts & names_in_code(side.case.file))
            diagnosis = hidden_faults(record, old, new)
            if case.new.faults:
                find = functools.partial(find_triggers, side, record, new.triggers)
                found = search(_has_faults_to_search(case), _identity(record), find)
                diagnosis = diagnosis.joined(diagnose(record, case.new, found, new, features))
                case = _with_findings(case, naming_triggers(case.new, found))
            if case.reference_change:
                likely = {name for each in (old.changes | new.changes).values() for name in each.triggers}
                find = functools.partial(find_triggers_of_change, old_side.on_one_device, side.on_one_device, likely)
                found = search(_has_a_change_to_search(case), (side.on_one_device.case.name, record.version), find)
                diagnosis = diagnosis.joined(diagnose_change(found, old, new, features))
            done[case.case] = replace(case, diagnosis=diagnosis)
        return [done[each.case] for each in comparisons]

    def with_right_sides(
        self, comparisons: Sequence[CaseComparison], seconds: float, stacks: WitnessStacks
    ) -> list[CaseComparison]:
        """Says of each changed case which side is right. The user's workloads share `seconds` to train witnesses."""
        groups: dict[tuple[str, str], list[CaseComparison]] = {}
        for case in sorted(
            (each for each in comparisons if each.reference_change), key=lambda each: case_order(each.case)
        ):
            workload, strategy = split_case(case.case)
            groups.setdefault((workload, parse_strategy(strategy).reference), []).append(case)
        faults = shipped_summary().faults if groups else []
        sides = {each[1].case.name: each for each in self._cases}
        done: dict[str, CaseComparison] = {}
        hearings_left = sum(any(map(_has_a_change_to_search, group)) for group in groups.values())
        deadline = time.monotonic() + seconds
        for group in groups.values():
            case, share = group[0], 0.0
            if seconds and any(map(_has_a_change_to_search, group)):
                share, hearings_left = (deadline - time.monotonic()) / hearings_left, hearings_left - 1
            triggers = case.diagnosis.of_change if case.own else features_of(case.outcomes[1], {}).of_workload
            hearing = Hearing(case, sides[case.case], comparisons, stacks, self._kept, share, self._progress)
            rulings = hearing.rulings(faults, triggers)
            done |= {each.case: _with_rulings(each, rulings) for each in group}
        return [done.get(each.case, each) for each in comparisons]

    def with_saved_models(self, comparisons: Sequence[CaseComparison]) -> tuple[list[CaseComparison], list[str]]:
        """Has the new stack load what the old one saves of each own workload. Also returns what was not tested."""
        sides, done = {each[1].case.name: each for each in self._cases}, {}
        gaps: list[str] = []
        for case in comparisons:
            old, new = sides[case.case]
            is_plain = case.own and new.case.strategy == SINGLE and not (new.case.program and new.case.program.model)
            if is_plain and old != new and case.records and case.old.trained and case.new.trained:
                self._progress.begin(f"loading a saved model of {new.case.workload}")
                subject = ["saved", *map(_identity, case.records)]
                restored = self._kept(subject, functools.partial(restore_on_both, old, new))
                done[case.case], sentences = with_restoring(case, new.case.file, restored)
                gaps += sentences
        return [done.get(each.case, each) for each in comparisons], gaps

    def _kept(self, subject: object, measure: Callable[[], T]) -> T:
        path = self._folder / f"{digest(subject)}.pickle"
        with contextlib.suppress(FileNotFoundError):
            return cast(T, pickle.loads(path.read_bytes()))
        result = measure()
        write_atomically(path, pickle.dumps(result))
        return result


def _identity(record: Record) -> tuple[str, str, str]:
    return record.case, record.version, record.measured_at


def _with_findings(case: CaseComparison, changed: Mapping[Finding, Finding]) -> CaseComparison:
    old, new = (
        replace(side, findings=tuple(changed.get(each, each) for each in side.findings))
        for side in (case.old, case.new)
    )
    return replace(case, old=old, new=new)


def _with_rulings(case: CaseComparison, rulings: Sequence[Ruling]) -> CaseComparison:
    explaining = (testimony.fault for each in rulings if each.right for testimony in each.deciding if testimony.fault)
    return replace(
        case,
        right=right_side(rulings),
        reference_change="; ".join([case.reference_change or "", *(each.evidence for each in rulings)]),
        diagnosis=case.diagnosis.joined(Diagnosis(known_faults=tuple(explaining))),
    )


def _has_a_change_to_search(case: CaseComparison) -> bool:
    return case.own and Difference.CHANGED in case.grounds


def _has_faults_to_search(case: CaseComparison) -> bool:
    """A crash that the machine may have caused need not come back, so any feature could seem to be its trigger."""
    failure = case.records and case.records[1].failure
    is_settled = all(each.kind in case.excused or each.trigger for each in case.new.faults)
    return case.own and not is_settled and not (failure and failure.may_be_caused_by_machine)
