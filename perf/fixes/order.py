"""Orders the suite's cases for a commit, so that those which share names with its diff come first.

The order decides only how soon a difference is found. Every case stays in it, with all its parts.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from distbench.core.laws import CHECKPOINT_LAWS
from distbench.core.strategies import parse_strategy
from distbench.judge.features import Features
from distbench.project.cases import Case
from fixes.changes import Change

# What a case scores for a name that the diff defines, for a name that it only mentions, for a file that is named like
# one of the diff's files or folders, and for a strategy that the diff is about.
DEFINED, MENTIONED, SAME_AREA, SAME_STRATEGY = 8.0, 3.0, 2.0, 2.0

_SAVING = frozenset(["save", "saving", "load", "config", "serialize", "serialization", "checkpoint", "restore"])
_DISTRIBUTING = frozenset(["distribute", "distributed", "distribution", "replica", "strategy", "shard", "layout"])


@dataclass(frozen=True)
class Attempt:
    """A case to train on a commit and on its parent."""

    case: Case
    parts: tuple[str, ...] | None = None
    """The parts to train, or None for all that the stack gives the workload."""


def words(name: str) -> frozenset[str]:
    """The words of a name in any style, in the singular: `BaseConvLayers` and `conv_layer` have the same."""
    found = (each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name))
    return frozenset(re.sub(r"(?<=ss)es$|(?<!s)s$", "", each) for each in found) - {"base", ""}


def in_order(
    change: Change, cases: Sequence[Case], features: Mapping[str, Sequence[str]], parts: Mapping[str, Sequence[str]]
) -> list[Attempt]:
    """All the cases, with the likeliest first. `features` and `parts` are those of each workload.

    If the diff names some of a workload's parts, its cases come once with those alone, and later with all.
    """
    defined = _words_of([*change.definitions, *(path.stem for path in change.paths)])
    mentioned = _words_of(change.mentioned)
    area = frozenset[str]().union(*(words(str(path.with_suffix(""))) for path in change.paths))
    topics = area.union(words(change.subject), *mentioned)
    names = {case.workload: [*features.get(case.workload, ()), *parts.get(case.workload, ())] for case in cases}

    def relevance(name: str) -> float:
        own = words(name)
        # A name such as SimpleRNN has half of its words from a changed class such as RNN, and gets half the score.
        share = max((len(each) / len(own) for each in defined if each <= own), default=0.0)
        # A name that many workloads have, such as Dense, says less about each.
        users = max(sum(name in each for each in names.values()), 1)
        return max(DEFINED * share, MENTIONED / users if own in mentioned else 0.0)

    def of_strategy(case: Case) -> float:
        strategy = parse_strategy(case.strategy)
        about = (strategy.law in CHECKPOINT_LAWS and topics & _SAVING) or (
            strategy.replicas > 1 and topics & _DISTRIBUTING
        )
        own = Features.of(case.workload, case.strategy, (), own=False).of_strategy
        return SAME_STRATEGY if about or any(map(relevance, own)) else 0.0

    scored: list[tuple[float, Attempt]] = []
    for case in cases:
        score = of_strategy(case) + (SAME_AREA if words(case.file.stem) & area else 0.0)
        own_parts = parts.get(case.workload, ())
        of_parts = {part: relevance(part) for part in own_parts}
        best = max(of_parts.values(), default=0.0)
        named = tuple(part for part, each in of_parts.items() if each and each >= best / 2)
        if 0 < len(named) < len(own_parts):
            scored.append((score + best, Attempt(case, named)))
            best = 0.0
        scored.append((score + max([best, *map(relevance, features.get(case.workload, ()))]), Attempt(case)))
    # Among equals, a workload with parts covers the most. The sort is stable, so a workload's cases stay together.
    scored.sort(key=lambda each: (-each[0], not parts.get(each[1].case.workload), each[1].case.tier.rank))
    return [attempt for _, attempt in scored]


def _words_of(names: Iterable[str]) -> set[frozenset[str]]:
    return set(filter(None, map(words, names)))
