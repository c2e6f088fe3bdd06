"""Finds what triggers a case's findings, by training it again with one feature switched off at a time."""

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from distbench.core.findings import Finding
from distbench.core.schema import Record
from distbench.core.strategies import CENTRAL_STORAGE, MIRRORED, MULTIWORKER, PARAMETER_SERVER, SHARDED, parse_strategy
from distbench.core.suspects import Suspect, Switch
from distbench.judge.features import kind_feature, variant_feature
from distbench.judge.observations import is_wrong_as_it_is
from distbench.judge.outcome import Outcome, outcome
from distbench.judge.triggers import Attempt, Suspects, TriggerSearch, root_findings
from distbench.judge.upgrade import compare
from distbench.judge.verdict import judge
from distbench.measure.fidelity import parallel_trainings
from distbench.measure.job_runner import Alteration, JobRunner
from distbench.measure.progress import Progress
from distbench.measure.timing import CaseOnStack
from distbench.measure.workload_jobs import WorkloadJobs
from distbench.runtime.tasks import ListSuspects
from distbench.system.threads import in_background


def find_triggers(
    side: CaseOnStack, record: Record, likely: Collection[str], seconds: float, progress: Progress
) -> TriggerSearch:
    """Searches for the triggers of the record's faults. No training starts once `seconds` have passed.

    The suspects whose names are `likely` are tried first.
    """
    # No switch reaches the real input, which would bring back a fault that the replay has lost.
    searcher = _Searcher(side, seconds, progress, only_replayed=not is_wrong_as_it_is(record))
    listed = _list_suspects(side, record.replicas)
    suspects = _in_order([*listed, *strategy_suspects(record.strategy, record.stack.backend)], likely)
    findings = [each for each in root_findings(judge(record)) if not each.trigger]
    searcher.attempt([(each,) for each in suspects])
    if unexplained := [each for each in findings if not searcher.found.cures_of(each)]:
        # Freezing every kind of layer would leave nothing to train.
        searcher.narrow(
            tuple(each for each in suspects if each in listed and each.switch is not Switch.FREEZE), unexplained
        )
    if remedy := searcher.found.remedy_for(findings):
        searcher.attempt([remedy])
    return searcher.result(suspects)


def find_triggers_of_change(
    old: CaseOnStack, new: CaseOnStack, likely: Collection[str], seconds: float, progress: Progress
) -> TriggerSearch:
    """Like `find_triggers`, for a case on one device whose results differ between the stacks."""
    searcher = _Searcher(new, seconds, progress, old)
    listed = _list_suspects(new, replicas=1)
    # Metrics and callbacks seldom change an update, so they are tried last.
    suspects = _in_order(
        sorted(listed, key=lambda each: each.switch is Switch.CALLBACK or each.name == "metrics"), likely
    )
    searcher.attempt([(each,) for each in suspects])
    return searcher.result(suspects)


def _list_suspects(side: CaseOnStack, replicas: int) -> Suspects:
    with contextlib.closing(JobRunner(side.server, side.case)) as jobs:
        return jobs.ask(ListSuspects(replicas)).value or ()


def _in_order(suspects: Sequence[Suspect], likely: Collection[str]) -> list[Suspect]:
    """The first cure also serves as the workaround. Frozen layers make a poor one, so they come late."""
    return sorted(suspects, key=lambda each: (each.name not in likely, each.switch is Switch.FREEZE))


def strategy_suspects(name: str, backend: str) -> Iterator[Suspect]:
    """Each variant of a strategy is a suspect, and so is a kind of strategy for which `mirrored-N` can stand in.

    A law is none, since a case without its law is its own reference and proves nothing.
    """
    strategy, (base, *variants) = parse_strategy(name), name.split("+")
    for variant in variants:
        if variant not in (strategy.device, strategy.law) and (feature := variant_feature(variant, backend)):
            yield Suspect(feature, Switch.STRATEGY, "+".join([base, *(each for each in variants if each != variant)]))
    if strategy.kind in (MULTIWORKER, CENTRAL_STORAGE, PARAMETER_SERVER, SHARDED):
        kept = [each for each in variants if each != strategy.communication]
        mirrored = "+".join([f"{MIRRORED}-{strategy.replicas // strategy.model_parts}", *kept])
        yield Suspect(kind_feature(strategy.kind, backend), Switch.STRATEGY, mirrored)


class _Searcher:
    """Trains one case with suspects switched off, until its time is spent. With an `old` side, it trains there too."""

    def __init__(
        self,
        side: CaseOnStack,
        seconds: float,
        progress: Progress,
        old: CaseOnStack | None = None,
        *,
        only_replayed: bool = False,
    ) -> None:
        self.found = TriggerSearch()
        self._side, self._progress, self._old = side, progress, old
        self._only_replayed = only_replayed
        self._deadline = time.monotonic() + seconds

    def attempt(self, choices: Sequence[Suspects]) -> None:
        """Trains once for each choice of suspects that has not been tried, on all cores."""
        waiting = iter([each for each in choices if not self.found.attempt_with(each)])

        def work() -> list[Attempt]:
            return [self._train(each) for each in waiting if time.monotonic() < self._deadline]

        threads = [in_background(work) for _ in range(1 if self._side.case.may_write else parallel_trainings())]
        attempts = sorted(
            (each for thread in threads for each in thread.result()), key=lambda each: choices.index(each.off)
        )
        self.found = TriggerSearch((*self.found.attempts, *attempts))

    def narrow(self, suspects: Suspects, findings: Sequence[Finding]) -> None:
        """Looks for several causes of one finding: switches all suspects off, then puts back each that can be."""

        def cured_by(off: Suspects) -> set[Finding]:
            self.attempt([off] if off else [])
            attempt = self.found.attempt_with(off)
            return {each for each in findings if attempt and attempt.cures(each)}

        if cured := cured_by(suspects):
            for suspect in reversed(suspects):
                if cured_by(fewer := tuple(each for each in suspects if each != suspect)) >= cured:
                    suspects = fewer

    def result(self, suspects: Sequence[Suspect]) -> TriggerSearch:
        return replace(self.found, untried=tuple(each for each in suspects if not self.found.attempt_with((each,))))

    def _train(self, off: Suspects) -> Attempt:
        case = self._side.case
        self._progress.begin(f"training {case.name} {' and '.join(each.switched_off for each in off)}")
        strategy = next((each.setting for each in off if each.switch is Switch.STRATEGY), case.strategy)

        def train_on(side: CaseOnStack) -> Outcome:
            with contextlib.closing(
                WorkloadJobs(side.server, side.case, Alteration(off, only_replayed=self._only_replayed))
            ) as jobs:
                return outcome(jobs.measure(strategy))

        new = train_on(self._side)
        if not (self._old and new.judgement.conclusive and new.fingerprint and new.fingerprint.landmarks):
            return Attempt(off, new.judgement)
        old = train_on(self._old)
        return Attempt(off, new.judgement, old.judgement.conclusive and not compare(old, new).reference_change)
