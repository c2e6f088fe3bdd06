"""Writes the summary for the pages' scripts. The findings are worked out here, and the scripts only compare them."""

import sys
from dataclasses import asdict, replace
from pathlib import Path

from distbench.core.findings import Judgement
from distbench.core.stack_names import backend_name, label
from distbench.core.strategies import parse_strategy
from distbench.judge import thresholds as t
from distbench.judge.backends import BACKEND_TITLES
from distbench.judge.conditions import condition_of
from distbench.judge.faults.families import variety_of
from distbench.judge.faults.model import Fault
from distbench.judge.features import ORDINARY, STRATEGY_KINDS, Features, in_words_of
from distbench.judge.history import split_case
from distbench.judge.narrowing import parts_of
from distbench.judge.summary import CaseSummary, State, Summary
from distbench.judge.upgrade import hidden_kinds, is_only_chaotic, limits
from distbench.site.addresses import case_page, fault_page, upstream_repository
from distbench.site.scripts import write_data


def write_summary(site: Path, summary: Summary) -> None:
    data = {
        "machines": summary.machines,
        "backends": [_backend(name, title) for name, title in BACKEND_TITLES.items()],
        "ordinary": sorted(ORDINARY),
        "budget": t.SLOWDOWN_BUDGET,
        "leastEffect": t.LEAST_EFFECT,
        "stacks": [
            {
                "name": name,
                "label": label(name, track),
                "track": track,
                "backend": backend_name(track),
                "kerasRelease": release,
                "repository": upstream_repository(name),
            }
            for name, track, release in summary.stacks
        ],
        "cases": [_case(each) for each in summary.cases],
        "faults": [_fault(each, summary) for each in summary.faults],
    }
    write_data(site, "data/summary.js", data)


def _backend(name: str, title: str) -> dict[str, object]:
    every_kind = dict.fromkeys(kind for kinds in STRATEGY_KINDS.values() for kind in kinds.values())
    return {
        "name": name,
        "title": title,
        "kinds": list(STRATEGY_KINDS[name].values()),
        "words": [(kind, in_words_of(name, kind)) for kind in every_kind],
    }


def _features(features: Features) -> dict[str, object]:
    return {**asdict(features), "ordinary": features.ordinary, "ways_to_use": features.ways_to_use}


def _case(case: CaseSummary) -> dict[str, object]:
    _, strategy = split_case(case.case)
    return {
        "case": case.case,
        "page": case_page(case.case),
        "featuresOn": {backend: _features(case.features.on(backend, strategy)) for backend in BACKEND_TITLES},
        "lacking": case.lacking,
        "states": [_state(each) for each in case.states],
        "results": case.results,
        "changes": case.changes,
        "parts": case.parts,
        "failingParts": sorted(case.failing_parts),
        "partChanges": [[part, *each] for part, each in case.part_changes.items()],
        "supplementary": case.is_supplementary,
        "isLaw": bool(parse_strategy(strategy).law),
        "speeds": [
            {"machine": machine, "old": old, "new": new, **asdict(speed)} for machine, old, new, speed in case.speeds
        ],
    }


def _state(state: State) -> dict[str, object]:
    """A state in which parts have findings also comes in pieces, from which the scripts narrow it to some parts."""
    judgement, findings = state.judgement, state.judgement.findings
    pieces = [
        {
            "needs": parts,
            **_judgement(replace(judgement, findings=tuple(each for each in findings if parts_of(each) == parts))),
        }
        for parts in dict.fromkeys([(), *map(parts_of, findings)])
    ]
    return {
        **_judgement(judgement),
        **({"pieces": pieces} if pieces[1:] else {}),
        "parts": judgement.parts,
        "version": state.version,
        "ownFile": state.own_file,
        "ids": state.faults,
    }


def _judgement(judgement: Judgement) -> dict[str, object]:
    faults = [
        {
            "kind": each.kind,
            "variety": variety_of(each),
            "parts": parts_of(each),
            "cause": each.cause,
            "size": each.size,
            "extent": each.extent,
            "limits": [min(limit, sys.float_info.max) for limit in limits(each)],  # JSON has no infinity
            "figures": sorted(each.figures),
            "conditions": [condition_of(name, each.trigger, judgement.parts) for name in sorted(each.figures)],
        }
        for each in judgement.faults
    ]
    return {
        "verdict": judgement.verdict,
        "severity": judgement.verdict.severity,
        "causes": [each.cause for each in judgement.findings],
        "trained": judgement.trained,
        "inconclusive": judgement.inconclusive,
        "chaotic": is_only_chaotic(judgement),
        "faults": faults,
        "hides": hidden_kinds(judgement),
    }


def _fault(fault: Fault, summary: Summary) -> dict[str, object]:
    return {
        "id": fault.id,
        "page": fault_page(fault.id),
        "title": fault.title,
        "verdict": fault.verdict,
        "backend": fault.backend,
        "triggers": fault.triggers,
        "partSets": fault.part_sets,
        "fromChange": fault.is_from_change,
        "machines": fault.machines,
        "cases": fault.cases,
        "spans": [[summary.index_of[each.introduced_in], summary.index_of[each.last_bad]] for each in fault.spans],
    }
