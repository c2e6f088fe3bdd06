"""Trains one candidate after another, and shrinks, confirms and sorts each failure."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from distbench.core.findings import Finding, Kind, Verdict
from distbench.core.schema import Record
from distbench.core.strategies import parse_strategy
from distbench.diagnose.explore.calls import keeping, keywords
from distbench.diagnose.explore.drawing import Candidate, draw, strategy_name
from distbench.diagnose.explore.features import Combination, Feature, Slot, in_slot, is_valid, of_workload
from distbench.diagnose.explore.known import KnownFailures, is_same_symptom
from distbench.diagnose.explore.options import RUN_EAGERLY
from distbench.diagnose.explore.outcomes import Exploration, Find, Status
from distbench.diagnose.explore.shrinking import shrink
from distbench.diagnose.explore.trials import Trials
from distbench.diagnose.explore.workload_text import class_name, workload_text
from distbench.judge.triggers import root_findings
from distbench.judge.verdict import judge
from distbench.measure.progress import Progress
from distbench.system.files import write_atomically

# How many cases a candidate has: under a strategy, under a law on one device, and under both. They share its reference.
_CASES = (1, 3, 1)


class Explorer:
    """Fills in `exploration` as it goes, so that it is complete whenever the search is stopped."""

    def __init__(
        self,
        exploration: Exploration,
        features: Sequence[Feature],
        trials: Trials,
        known: KnownFailures,
        progress: Progress,
    ) -> None:
        self._exploration, self._features, self._trials = exploration, features, trials
        self._known, self._progress = known, progress
        exploration.feature_count = len({each.name for each in features})

    def try_candidate(self, number: int) -> Iterator[Find]:
        """Measures a candidate's cases, and yields each failure as soon as it has been sorted."""
        candidate = draw(self._features, self._exploration.seed, number)
        plain = self._without_known_failures(candidate.features)
        cases = [plain, *self._cases(plain, candidate)]
        self._progress.begin(f"candidate {number}")
        records = self._trials.measure(cases)
        verdicts = [judge(each).verdict for each in records]
        self._exploration.candidates += 1
        self._exploration.verdicts.update(verdicts)
        self._exploration.tried |= {each.name for case in cases for each in case}
        results = ", ".join(f"{each.strategy} {verdict}" for each, verdict in zip(records, verdicts, strict=True))
        self._progress.say(f"[{number}] {', '.join(each.name for each in plain) or 'no features'}: {results}")
        if verdicts[0] is not Verdict.OK:
            failures = [(plain, judge(records[0]).findings[0])]
        else:
            failures = [
                (case, finding)
                for case, record in zip(cases, records, strict=True)
                for finding in root_findings(judge(record))
            ]
        sorted_already: list[Find] = []
        for case, finding in failures:
            if not any(self._accounts_for(each, case, finding) for each in sorted_already):
                sorted_already.append(self._investigate(Find(number, case, finding)))
                yield sorted_already[-1]

    def write_unfinished(self) -> None:
        """Keeps the failure that was being shrunk when the search was stopped."""
        for find in self._exploration.having(Status.UNFINISHED):
            self._write(find)

    def _without_known_failures(self, features: Combination) -> Combination:
        kept: Combination = ()
        for each in features:
            if is_valid((*kept, each)) and not self._known.avoids((*kept, each)):
                kept = (*kept, each)
        return kept

    def _cases(self, plain: Combination, candidate: Candidate) -> Iterator[Combination]:
        sorts = candidate.strategies, candidate.laws, candidate.laws_under_strategies
        for ways, count in zip(sorts, _CASES, strict=True):
            valid = filter(is_valid, ((*plain, *way) for way in ways))
            yield from itertools.islice(filter(self._is_worth_trying, valid), count)

    def _is_worth_trying(self, case: Combination) -> bool:
        avoided = self._known.avoids(case)
        self._exploration.avoided += avoided
        return not avoided

    def _accounts_for(self, find: Find, case: Combination, finding: Finding) -> bool:
        """Whether the case holds a find's features, and those give this finding by themselves."""
        is_part = {each.name for each in find.features} <= {each.name for each in case}
        return is_part and _shown(self._trials.record(find.features), finding) is not None

    def _investigate(self, find: Find) -> Find:
        self._exploration.finds.append(find)
        self._progress.begin(f"shrinking a failure of candidate {find.candidate}")
        way = in_slot(find.features, Slot.STRATEGY, Slot.LAW)
        guesses = list(self._known.guesses(find.features, find.finding))
        needed = shrink(of_workload(find.features), lambda kept: self._still_fails(find, (*kept, *way)), guesses)
        shrink(way, lambda kept: self._still_fails(find, (*needed, *kept)))
        status, find.same_as = self._recognise(find)
        if status is Status.NEW:
            self._shrink_arguments(find)
            if _shown(self._trials.record(find.features, afresh=True), find.finding):
                self._write(find)
            else:
                status = Status.NOT_CONFIRMED
        find.status = status
        self._known.learn(find)
        return find

    def _still_fails(self, find: Find, features: Combination) -> bool:
        """Whether the features show the find's symptom. If they do, they become its features."""
        if not is_valid(features) or (self._crashes_plainly(find) and not self._trials.crashes(features)):
            return False
        if finding := _shown(self._trials.record(features), find.finding):
            find.features, find.finding = features, finding
            return True
        return False

    def _crashes_plainly(self, find: Find) -> bool:
        """Whether a single training is enough to tell that some features do not have the find's crash."""
        is_crash = find.finding.kind is Kind.CRASHED and not in_slot(find.features, Slot.LAW)
        return is_crash and self._trials.crashes(find.features)

    def _shrink_arguments(self, find: Find) -> None:
        """Returns to their defaults the arguments that the failure does not need."""
        features = find.features
        arguments = [(each, name) for each in features if each.from_api for name in keywords(each.source)]

        def fails(kept: Sequence[tuple[Feature, str]]) -> bool:
            def reduced(each: Feature) -> Feature:
                return replace(each, source=keeping(each.source, [name for owner, name in kept if owner is each]))

            return self._still_fails(find, tuple(reduced(each) if each.from_api else each for each in features))

        shrink(arguments, fails, [()])

    def _recognise(self, find: Find) -> tuple[Status, tuple[str, ...]]:
        if listed := self._known.listed(find.features, find.finding):
            return Status.LISTED, tuple(each.id for each in listed)
        if earlier := self._known.repeated(find.features, find.finding):
            return Status.REPEAT, (earlier.workload,)
        if find.features != of_workload(find.features):
            return Status.NEW, ()
        is_fault = find.finding.kind is Kind.CRASHED and self._trains_otherwise(find.features)
        return Status.NEW if is_fault else Status.INVALID, ()

    def _trains_otherwise(self, features: Combination) -> bool:
        """Whether a workload that crashes on one device trains eagerly or on another backend, and so is valid."""
        trains_eagerly = self._trials.crashes(features) and not self._trials.crashes((*features, RUN_EAGERLY))
        return trains_eagerly or self._trials.trains_on_other_backend(features)

    def _write(self, find: Find) -> None:
        name = class_name(find.features)
        taken = {each.workload for each in self._exploration.finds}
        numbered = itertools.chain([name], (f"{name}{number}" for number in itertools.count(2)))
        name = next(each for each in numbered if each not in taken)
        file: Path = self._exploration.folder / name / "workload.py"
        title = f"{name}/{strategy_name(find.features)} on {self._exploration.stack}: {find.finding.kind}."
        write_atomically(file, workload_text(find.features, name, title))
        find.workload, find.file = name, file


def _shown(record: Record, sought: Finding) -> Finding | None:
    """The record's finding with this symptom. A case whose reference fails shows nothing about its strategy."""
    if record.reference_failure and not parse_strategy(record.strategy).is_reference:
        return None
    return next((each for each in judge(record).findings if is_same_symptom(each, sought)), None)
