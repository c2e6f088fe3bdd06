"""Groups a track's findings into faults: one cause over a range of stacks, in however many cases.

Stacks are given by their place in the history. Where a case was not measured, or one fault hides another, the
release that brought or fixed a fault is known only to lie between two places.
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
"""A kind of finding and its pattern."""


@dataclass
class Episode:
    """One case's part in a fault."""

    case: str
    family: Family
    clear_before: int
    """The last place before it where the case is known to lack it; -1 if there is none."""
    clear_after: int
    """The first such place after it; the number of stacks if there is none."""
    findings: dict[int, list[Finding]] = field(default_factory=dict)
    """By place: the finding itself, then those that follow from it."""

    @property
    def first(self) -> int:
        return next(iter(self.findings))

    @property
    def last(self) -> int:
        return next(reversed(self.findings))

    @property
    def lead(self) -> Finding:
        return self.findings[self.first][0]

    @property
    def latest(self) -> Finding:
        return self.findings[self.last][0]

    @property
    def worst(self) -> tuple[int, Verdict]:
        """Its worst verdict, after the first place that has it."""
        verdicts = ((place, finding.verdict) for place, found in self.findings.items() for finding in found)
        return max(verdicts, key=lambda pair: pair[1].severity)


@dataclass(frozen=True)
class Fault:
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
        """Whether the same two releases could have brought and fixed both."""
        return (
            episode.family == self.episodes[0].family
            and max(self.clear_before, episode.clear_before) < min(self.first, episode.first)
            and max(self.last, episode.last) < min(self.clear_after, episode.clear_after)
        )


def faults(history: History) -> list[Fault]:
    """Oldest first."""
    found: list[Fault] = []
    running: list[Fault] = []
    for episode in sorted(_all_episodes(history), key=lambda each: each.first):
        running = [fault for fault in running if fault.last >= episode.first]
        # Where its beginning is hidden it fits old faults too, but the one that began last is the likeliest.
        if fault := next((fault for fault in reversed(running) if fault.fits(episode)), None):
            fault.episodes.append(episode)
        else:
            found.append(Fault([episode]))
            running.append(found[-1])
    return found


def _all_episodes(history: History) -> Iterator[Episode]:
    places = {stack: place for place, stack in enumerate(history.stacks)}
    for case, cells in history.cases.items():
        lines: dict[str, dict[int, Judgement]] = {}
        for stack, cell in cells.items():
            lines.setdefault(cell.outcome.version, {})[places[stack]] = cell.judgement
        for line in lines.values():
            families = dict.fromkeys(family_of(finding) for judgement in line.values() for finding in judgement.faults)
            yield from _folded([each for family in families for each in _episodes(case, family, line, len(places))])


def family_of(finding: Finding) -> Family:
    """A figure that grows with every step is NaN after a long epoch, and merely wrong after a short one."""
    return (Kind.WRONG_FIGURES if finding.verdict is Verdict.NAN else finding.kind), finding.pattern


def _size(finding: Finding) -> float:
    return math.inf if finding.verdict is Verdict.NAN else finding.size


def dwarfs(one: Finding, other: Finding) -> bool:
    return _size(one) > t.OTHER_FAULT_FACTOR * _size(other)


def _episodes(case: str, family: Family, line: dict[int, Judgement], end: int) -> list[Episode]:
    """A far larger finding of the same family is another fault, and hides a smaller one while it lasts."""
    episodes: list[Episode] = []
    running: list[Episode] = []
    earlier: list[int] = []
    for place, judgement in line.items():
        for episode in running:
            if rules_out(judgement, episode.latest):
                episode.clear_after = place
        running = [each for each in running if each.clear_after == end]
        if finding := next((each for each in judgement.faults if family_of(each) == family), None):
            if not running or dwarfs(finding, running[-1].latest):
                clear = next((before for before in reversed(earlier) if rules_out(line[before], finding)), -1)
                episodes.append(Episode(case, family, clear, end))
                running.append(episodes[-1])
            running[-1].findings[place] = [finding]
        earlier.append(place)
    return episodes


def rules_out(judgement: Judgement, finding: Finding) -> bool:
    """Whether a case that was judged so cannot have had this finding, hidden behind another."""
    if finding.verdict in (Verdict.CRASHED, Verdict.HUNG):
        return judgement.trained
    if not judgement.conclusive:
        return False
    kind, pattern = family_of(finding)
    if kind is Kind.WRONG_FIGURES:
        if judgement.weights_not_finite:
            return False
        if finding.verdict is Verdict.MISREPORTED and pattern == IN_TRAINING and judgement.has(Verdict.DRIFTED):
            return False  # with other weights, there is nothing to hold a running loss against
    # A case has one finding of a kind, which tells of what went wrong first.
    other = next((each for each in judgement.faults if family_of(each)[0] == kind), None)
    if other is None:
        return True
    if other.pattern == pattern:
        return dwarfs(finding, other)
    if kind is Kind.WRONG_FIGURES:
        return other.pattern != IN_TRAINING
    return not (dwarfs(other, finding) or (other.step or 0) < (finding.step or 0))


def _folded(episodes: list[Episode]) -> list[Episode]:
    """Findings that follow from another go to its episode: a collapse to the drift beneath it, for one."""
    collapses = [each for each in episodes if each.lead.verdict is Verdict.COLLAPSED]
    drifts = [each for each in episodes if each.lead.verdict is Verdict.DRIFTED]
    apart = [each for each in drifts if each.family[0] is Kind.REPLICAS_APART]
    for cause, effect in itertools.product([each for each in drifts if each not in apart], collapses):
        _move(effect, cause)
    unexplained = [each for each in drifts if each.family == (Kind.WRONG_UPDATES, "")]
    for cause, effect in itertools.product(apart, collapses + unexplained):
        if effect.findings.keys() == cause.findings.keys():  # else they may be apart in moving statistics alone
            _move(effect, cause)
    return [each for each in episodes if each.findings]


def _move(effect: Episode, cause: Episode) -> None:
    for place in effect.findings.keys() & cause.findings.keys():
        cause.findings[place] += effect.findings.pop(place)
