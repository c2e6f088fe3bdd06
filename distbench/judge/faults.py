"""Groups a track's findings into faults. A fault is one cause over a range of stacks, in any number of cases.

A stack is identified by its *place*, which is its index in the history. Where a case was not measured, or one fault
hides another, the release that introduced or fixed a fault is known only to lie between two places.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.judge import thresholds as t
from distbench.judge.figures import IN_TRAINING
from distbench.judge.history import History

Family = tuple[Kind, str]
"""The kind and the pattern of a finding. Only findings of one family can start or continue the same fault."""


@dataclass
class Episode:
    """The range of stacks over which one case shows one fault."""

    case: str
    family: Family
    clear_before: int
    """The last earlier place at which the case is known not to have the fault, or -1 if there is none."""
    clear_after: int
    """The first later place at which the case is known not to have it, or the number of stacks if there is none."""
    findings: dict[int, list[Finding]] = field(default_factory=dict)
    """For each place, the fault's own finding followed by the findings that result from it."""

    @property
    def first(self) -> int:
        """The first place at which the case shows the fault."""
        return next(iter(self.findings))

    @property
    def last(self) -> int:
        """The last place at which the case shows the fault."""
        return next(reversed(self.findings))

    @property
    def lead(self) -> Finding:
        """The fault's own finding at the first place."""
        return self.findings[self.first][0]

    @property
    def latest(self) -> Finding:
        """The fault's own finding at the last place."""
        return self.findings[self.last][0]

    @property
    def worst(self) -> tuple[int, Verdict]:
        """The first place that has the episode's worst verdict, and that verdict."""
        verdicts = ((place, finding.verdict) for place, found in self.findings.items() for finding in found)
        return max(verdicts, key=lambda pair: pair[1].severity)


@dataclass(frozen=True)
class Fault:
    """One cause, with an episode for each case that shows it. Its places mean what an `Episode`'s do."""

    episodes: list[Episode]

    @property
    def first(self) -> int:
        return min(each.first for each in self.episodes)

    @property
    def last(self) -> int:
        return max(each.last for each in self.episodes)

    @property
    def clear_before(self) -> int:
        return max(each.clear_before for each in self.episodes)

    @property
    def clear_after(self) -> int:
        return min(each.clear_after for each in self.episodes)

    def fits(self, episode: Episode) -> bool:
        """Whether the episode has the same family, and the same two releases could have introduced and fixed both."""
        return (
            episode.family == self.episodes[0].family
            and max(self.clear_before, episode.clear_before) < min(self.first, episode.first)
            and max(self.last, episode.last) < min(self.clear_after, episode.clear_after)
        )


def faults(history: History) -> list[Fault]:
    """Groups the episodes of all cases into faults, and returns them oldest first."""
    found: list[Fault] = []
    ongoing: list[Fault] = []
    for episode in sorted(_all_episodes(history), key=lambda each: each.first):
        ongoing = [fault for fault in ongoing if fault.last >= episode.first]
        # An episode whose beginning is hidden also fits older faults, but the one that began last is the likeliest.
        if fault := next((fault for fault in reversed(ongoing) if fault.fits(episode)), None):
            fault.episodes.append(episode)
        else:
            found.append(Fault([episode]))
            ongoing.append(found[-1])
    return found


def _all_episodes(history: History) -> Iterator[Episode]:
    """Yields every case's episodes. Records of different versions never introduce or fix each other's faults."""
    places = {stack: place for place, stack in enumerate(history.stacks)}
    for case, cells in history.cases.items():
        by_version: dict[str, dict[int, Judgement]] = {}
        for stack, cell in cells.items():
            by_version.setdefault(cell.outcome.version, {})[places[stack]] = cell.judgement
        for judgements in by_version.values():
            families = dict.fromkeys(
                family_of(finding) for judgement in judgements.values() for finding in judgement.faults
            )
            yield from _merge_effects(
                [each for family in families for each in _episodes(case, family, judgements, len(places))]
            )


def family_of(finding: Finding) -> Family:
    """The family of a finding, in which a NaN figure counts as a wrong figure.

    One fault can cause both: a figure that grows with every step is NaN after a long epoch, and merely wrong after a
    short one.
    """
    return (Kind.WRONG_FIGURES if finding.verdict is Verdict.NAN else finding.kind), finding.pattern


def _size(finding: Finding) -> float:
    return math.inf if finding.verdict is Verdict.NAN else finding.size


def is_far_larger(one: Finding, other: Finding) -> bool:
    """Whether `one` is so much larger than `other` that it is taken for another fault. NaN is infinitely large."""
    return _size(one) > t.OTHER_FAULT_FACTOR * _size(other)


def _episodes(case: str, family: Family, judgements: dict[int, Judgement], stack_count: int) -> list[Episode]:
    """Splits one case's findings of one family into episodes. `judgements` holds the case's judgement at each place.

    A far larger finding starts a new episode. It is another fault, and hides the smaller one for as long as it lasts.
    """
    episodes: list[Episode] = []
    ongoing: list[Episode] = []
    earlier: list[int] = []
    for place, judgement in judgements.items():
        for episode in ongoing:
            if rules_out(judgement, episode.latest):
                episode.clear_after = place
        ongoing = [each for each in ongoing if each.clear_after == stack_count]
        if finding := next((each for each in judgement.faults if family_of(each) == family), None):
            if not ongoing or is_far_larger(finding, ongoing[-1].latest):
                clear_before = next(
                    (before for before in reversed(earlier) if rules_out(judgements[before], finding)), -1
                )
                episodes.append(Episode(case, family, clear_before, stack_count))
                ongoing.append(episodes[-1])
            ongoing[-1].findings[place] = [finding]
        earlier.append(place)
    return episodes


def rules_out(judgement: Judgement, finding: Finding) -> bool:
    """Whether the judgement proves that a case does not have this finding, not even hidden behind another."""
    if finding.verdict in (Verdict.CRASHED, Verdict.HUNG):
        return judgement.trained
    if not judgement.conclusive:
        return False
    kind, pattern = family_of(finding)
    if kind is Kind.WRONG_FIGURES:
        if judgement.weights_not_finite:
            return False
        if finding.verdict is Verdict.MISREPORTED and pattern == IN_TRAINING and judgement.has(Verdict.DRIFTED):
            return False  # once the weights have drifted, the running loss has nothing to be compared with
    # A judgement has at most one finding of each kind, which describes what went wrong first.
    other = next((each for each in judgement.faults if family_of(each)[0] == kind), None)
    if other is None:
        return True
    if other.pattern == pattern:
        return is_far_larger(finding, other)
    if kind is Kind.WRONG_FIGURES:
        return other.pattern != IN_TRAINING
    return not (is_far_larger(other, finding) or (other.step or 0) < (finding.step or 0))


def _merge_effects(episodes: list[Episode]) -> list[Episode]:
    """Moves each finding that results from another into the episode of its cause, and drops the emptied episodes.

    A collapse belongs to the drift that causes it. Replicas that disagree explain a collapse, and wrong updates that
    have no pattern, if these show on exactly the same stacks.
    """
    collapses = [each for each in episodes if each.lead.verdict is Verdict.COLLAPSED]
    drifts = [each for each in episodes if each.lead.verdict is Verdict.DRIFTED]
    apart = [each for each in drifts if each.family[0] is Kind.REPLICAS_APART]
    for cause, effect in itertools.product([each for each in drifts if each not in apart], collapses):
        _move_findings(effect, cause)
    unexplained = [each for each in drifts if each.family == (Kind.WRONG_UPDATES, "")]
    for cause, effect in itertools.product(apart, collapses + unexplained):
        # If the stacks differ, the replicas may disagree only in moving statistics, which explains neither.
        if effect.findings.keys() == cause.findings.keys():
            _move_findings(effect, cause)
    return [each for each in episodes if each.findings]


def _move_findings(effect: Episode, cause: Episode) -> None:
    for place in effect.findings.keys() & cause.findings.keys():
        cause.findings[place] += effect.findings.pop(place)
