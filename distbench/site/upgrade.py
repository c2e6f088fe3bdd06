"""Writes the upgrade page and its data. The findings are worked out here, and static/compare.js only compares them."""

import itertools
import sys
from collections.abc import Sequence

from distbench.core.findings import Judgement, Kind, Verdict
from distbench.judge.history import Cell, case_order, split_case
from distbench.judge.references import ReferenceDifferences
from distbench.judge.speed import Speed
from distbench.judge.upgrade import limits
from distbench.site.addresses import case_page, slug
from distbench.site.boards import Board
from distbench.site.pages import Pages
from distbench.site.scripts import write_data

_ConfirmedChange = tuple[str, int, int, Speed]
"""A confirmed change in speed: the records' version, the indices of the old and the new stack, and the timing."""


def write_upgrade(pages: Pages, boards: Sequence[Board]) -> None:
    machines = []
    for machine, group in itertools.groupby(boards, lambda board: board.machine):
        machines.append([machine, f"data/upgrade-{slug(machine)}.js"])
        write_data(pages.site, machines[-1][1], _machine_data(list(group)))
    pages.write("upgrade.html", "upgrade.html", machines=machines)


def _machine_data(boards: list[Board]) -> dict[str, object]:
    """The page's data for one machine. It covers all tracks, since `distbench check` accepts any two stacks."""
    stacks = [(board, stack) for board in boards for stack in (*board.history.stacks, *board.newer)]
    cases = sorted({case for board in boards for case in board.history.cases}, key=case_order)
    differences = boards[0].history.differences
    index_of = {stack: index for index, (_, stack) in enumerate(stacks)}
    confirmed: dict[str, list[_ConfirmedChange]] = {}
    for (case, version, old, new), speed in boards[0].speeds.items():
        if speed.changed and old in index_of and new in index_of:
            confirmed.setdefault(case, []).append((version, index_of[old], index_of[new], speed))
    return {
        "stacks": [{"name": stack, "track": board.track} for board, stack in stacks],
        "cases": [
            _case_data(
                case,
                [board.history.cases.get(case, {}).get(stack) for board, stack in stacks],
                differences[split_case(case)[0]],
                confirmed.get(case, []),
            )
            for case in cases
        ],
    }


def _case_data(
    case: str, cells: list[Cell | None], differences: ReferenceDifferences, speeds: list[_ConfirmedChange]
) -> dict[str, object]:
    """What static/compare.js needs to compare one case between any two stacks.

    Many stacks give the same result, so each distinct one is listed once in "states", and "stateAt" has an index into
    it for each stack. "classAt", "moved" and "subjects" do the same for changes in one-device results, as
    `ReferenceDifferences.table` describes.
    """
    outcomes = [cell.outcome if cell else None for cell in cells]
    states: dict[tuple[Judgement, str, str | None], int] = {}
    state_indices = [
        each and states.setdefault((each.judgement, each.version, each.own_file), len(states)) for each in outcomes
    ]
    classes, moved, subjects = differences.table([each.fingerprint if each else None for each in outcomes])
    return {
        "case": case,
        "page": case_page(case),
        "states": [{**_state(judgement), "version": version, "ownFile": file} for judgement, version, file in states],
        "stateAt": state_indices,
        "speeds": [
            {"from": one, "to": other, "ratio": speed.ratio, "blocks": speed.over_budget}
            for version, old, new, forward in speeds
            if all(each and each.timed and each.version == version for each in (outcomes[old], outcomes[new]))
            for one, other, speed in ((old, new, forward), (new, old, forward.inverse))
        ],
        "classAt": classes,
        "moved": moved,
        "subjects": subjects,
    }


def _finite(value: float) -> float:
    """Caps infinity at the largest float, because the data file would hold it as null."""
    return min(value, sys.float_info.max)


def _state(judgement: Judgement) -> dict[str, object]:
    """A judgement as the page's scripts read it. "hides" lists the kinds of fault that its findings could mask."""
    faults = [
        {
            "kind": each.kind,
            "cause": each.cause,
            "size": _finite(each.size),
            "extent": each.extent,
            "limits": [_finite(limit) for limit in limits(each)],
            "figures": sorted(each.figures),
        }
        for each in judgement.faults
    ]
    return {
        "verdict": judgement.verdict,
        "causes": [each.cause for each in judgement.findings],
        "trained": judgement.trained,
        "inconclusive": judgement.inconclusive,
        "faults": faults,
        "hides": [Kind.WRONG_FIGURES] if judgement.has(Verdict.NAN) or judgement.weights_not_finite else [],
    }
