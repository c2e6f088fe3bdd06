"""Says what else it takes for a failing part to get worse, so that an answer need not warn of the whole part."""

import re
from collections.abc import Sequence
from dataclasses import replace

from distbench.core.findings import Finding, Judgement
from distbench.judge.faults.notes import needed_arguments
from distbench.judge.narrowing import forerunners
from distbench.judge.parts import part_named_in
from distbench.judge.upgrade import is_new_or_worse


def condition_of(figure: str, trigger: str, parts: Sequence[str]) -> str:
    """What a failing pair needs besides its own part, or "" if nothing is known.

    That is a second part, as in "repeated tokens: Adam(...)", or an argument that a note says the fault needs.
    """
    if not (trigger and figure.startswith(trigger)):
        return ""
    rest = figure.removeprefix(trigger)
    if rest.startswith(": "):
        return part_named_in(rest.removeprefix(": "), parts)
    return next((each for each in needed_arguments() if re.search(rf"[( ]{each}=", rest)), "")


def narrowest_triggers(finding: Finding, old: Judgement, new: Judgement) -> list[str]:
    """The trigger of a fault that blocks, joined with each condition if only pairs that have one are newly wrong."""
    earlier = forerunners(finding, old)
    fresh = finding.figures.difference(*(each.figures for each in earlier))
    conditions = sorted({condition_of(each, finding.trigger, new.parts) for each in fresh})
    has_grown = bool(earlier) and is_new_or_worse(replace(finding, figures=frozenset()), old)
    if has_grown or not conditions or "" in conditions:
        return [finding.trigger]
    return [f"{finding.trigger} and {each}" for each in conditions]
