"""Reads the triggers of a case's findings from trainings in which some of its features were switched off."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from distbench.core.findings import Finding, Judgement, Verdict
from distbench.core.suspects import Suspect
from distbench.judge.faults.families import family_of, rules_out
from distbench.judge.narrowing import about, parts_of

Suspects = tuple[Suspect, ...]


@dataclass(frozen=True)
class Attempt:
    """How a case was judged with some suspects switched off."""

    off: Suspects
    judgement: Judgement
    is_unchanged: bool = False
    """In a search for the trigger of a change: whether the two stacks then gave the same results."""

    def cures(self, finding: Finding) -> bool:
        """Whether the finding is seen to be gone, and has not merely become smaller or taken another form."""
        faults = about(self.judgement, parts_of(finding)).faults
        remains = any(family_of(each)[0] is family_of(finding)[0] for each in faults)
        return not remains and rules_out(self.judgement, finding)


@dataclass(frozen=True)
class TriggerSearch:
    """All that was tried for one case."""

    attempts: tuple[Attempt, ...] = ()
    untried: Suspects = ()
    """The suspects for which no time was left."""

    def cures_of(self, finding: Finding) -> list[Suspects]:
        """Each smallest set of suspects without which the finding went away, in the order in which they were tried."""
        cures = [each.off for each in self.attempts if each.cures(finding)]
        return [each for each in cures if not any(set(other) < set(each) for other in cures)]

    @property
    def cures_of_change(self) -> Suspects:
        return tuple(each for attempt in self.attempts if attempt.is_unchanged for each in attempt.off)

    def triggers_of(self, findings: Iterable[Finding]) -> list[str]:
        names = (each.name for finding in findings for cure in self.cures_of(finding) for each in cure)
        return list(dict.fromkeys(names))

    def remedy_for(self, findings: Iterable[Finding]) -> Suspects:
        """The suspects to switch off together, so that each of the findings that has a cure goes away."""
        return tuple(
            dict.fromkeys(each for finding in findings for cure in self.cures_of(finding)[:1] for each in cure)
        )

    def attempt_with(self, off: Suspects) -> Attempt | None:
        return next((each for each in self.attempts if set(each.off) == set(off)), None)


@dataclass(frozen=True)
class Diagnosis:
    """What a report says about fixing a case."""

    triggers: tuple[str, ...] = ()
    """The features without which a finding was measured to go away."""
    known_faults: tuple[str, ...] = ()
    """The ids of the matching entries in the list of faults."""
    sentences: tuple[str, ...] = ()
    untried: tuple[str, ...] = ()
    """The features that there was no time to switch off."""
    hidden_faults: tuple[str, ...] = ()
    """Sentences on the known faults that the case may meet, but that the way in which it is measured hides."""
    new_hidden_faults: tuple[str, ...] = ()
    """The names of those of them that the old stack does not have."""
    of_change: tuple[str, ...] = ()
    """Those of the triggers without which the results on one device no longer change."""

    def joined(self, other: "Diagnosis") -> "Diagnosis":
        return Diagnosis(*(tuple(dict.fromkeys(a + b)) for a, b in zip(astuple(self), astuple(other), strict=True)))


def root_findings(judgement: Judgement) -> list[Finding]:
    """The faults to find triggers for. A collapse that follows from a drift is left out, as any change may end it."""
    return [
        each
        for each in judgement.faults
        if not (each.verdict is Verdict.COLLAPSED and about(judgement, parts_of(each)).has(Verdict.DRIFTED))
    ]
