"""Works out the ids that the first release gave to faults, so that their addresses still lead somewhere.

That release grouped the findings of each machine and track apart, and this repeats its grouping. Nothing else may rest
on it. A stack is identified by its *place*, which is its index in the history.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from distbench.core.findings import Finding, Judgement, Kind, Verdict
from distbench.core.strategies import parse_strategy
from distbench.judge.faults.families import Family, family_of, is_far_larger, rules_out
from distbench.judge.history import History
from distbench.judge.outcome import Outcome
from distbench.system.digests import names_digest


@dataclass
class _Episode:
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


@dataclass(frozen=True)
class _Group:
    """One cause, with an episode for each case that shows it. Its places mean what an episode's do."""

    episodes: list[_Episode]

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

    def fits(self, episode: _Episode) -> bool:
        """Whether the episode has the same family, and the same two releases could have introduced and fixed both."""
        return (
            episode.family == self.episodes[0].family
            and max(self.clear_before, episode.clear_before) < min(self.first, episode.first)
            and max(self.last, episode.last) < min(self.clear_after, episode.clear_after)
        )


def earlier_ids(history: History) -> Iterator[tuple[str, list[tuple[str, str, Kind]]]]:
    """Yields each earlier id on a track, with the case, stack and kind of every finding that its entry had."""
    places = {stack: place for place, stack in enumerate(history.stacks)}
    episodes: dict[str, list[_Episode]] = {}
    for case in history.cases:
        for machine, line in history.lines[case].items():
            if not any(map(_is_newer, line)):
                episodes.setdefault(machine, []).extend(_episodes_of_case(line, places))
    for machine, own in episodes.items():
        for group in _grouped(own):
            first = group.episodes[0]
            findings = [
                (each.case, history.stacks[place], found[0].kind)
                for each in group.episodes
                for place, found in each.findings.items()
            ]
            yield names_digest(history.stacks[group.first], first.case, *first.family, machine), findings


def _is_newer(outcome: Outcome) -> bool:
    """Whether the case has a law, parts or pairs, which the first release did not know."""
    return bool(parse_strategy(outcome.strategy).law or outcome.judgement.parts or outcome.pairs)


def _grouped(episodes: list[_Episode]) -> list[_Group]:
    found: list[_Group] = []
    ongoing: list[_Group] = []
    for episode in sorted(episodes, key=lambda each: each.first):
        ongoing = [group for group in ongoing if group.last >= episode.first]
        if group := next((group for group in reversed(ongoing) if group.fits(episode)), None):
            group.episodes.append(episode)
        else:
            found.append(_Group([episode]))
            ongoing.append(found[-1])
    return found


def _episodes_of_case(line: list[Outcome], places: dict[str, int]) -> Iterator[_Episode]:
    by_version: dict[str, dict[int, Judgement]] = {}
    for each in line:
        by_version.setdefault(each.version, {})[places[each.stack]] = each.judgement
    for judgements in by_version.values():
        families = dict.fromkeys(family_of(finding) for each in judgements.values() for finding in each.faults)
        yield from _merge_effects(
            [each for family in families for each in _episodes(line[0].case, family, judgements, len(places))]
        )


def _episodes(case: str, family: Family, judgements: dict[int, Judgement], stack_count: int) -> list[_Episode]:
    """Splits one case's findings of one family into episodes. `judgements` holds the case's judgement at each place.

    A far larger finding starts a new episode. It is another fault, and hides the smaller one for as long as it lasts.
    """
    episodes: list[_Episode] = []
    ongoing: list[_Episode] = []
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
                episodes.append(_Episode(case, family, clear_before, stack_count))
                ongoing.append(episodes[-1])
            ongoing[-1].findings[place] = [finding]
        earlier.append(place)
    return episodes


def _merge_effects(episodes: list[_Episode]) -> list[_Episode]:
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


def _move_findings(effect: _Episode, cause: _Episode) -> None:
    for place in effect.findings.keys() & cause.findings.keys():
        cause.findings[place] += effect.findings.pop(place)
