"""Reads and judges records stack by stack.

Their loss curves and tracebacks go straight into the site's data files, so that a long history fits in memory.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from distbench.core.findings import Judgement
from distbench.core.schema import Equality, Record, Trial
from distbench.core.strategies import parse_strategy
from distbench.core.wording import listing
from distbench.judge.equalities import unequal
from distbench.judge.outcome import OutcomeCache
from distbench.judge.table import StackResults
from distbench.judge.verdict import judge, judged_trial
from distbench.site.addresses import stack_details, stack_page
from distbench.site.redirects import write_redirect
from distbench.site.scripts import write_data
from distbench.store.reading import judge_stack
from distbench.store.store import Store


def read_stacks(results: Path, machine: str, stacks: Sequence[str], site: Path) -> tuple[list[StackResults], list[str]]:
    """Judges these stacks in order, and writes each one's details file. Also returns what could not be read.

    If a case's details are the same as on the previous stack, they are written once and the later stack refers to them.
    """
    store, cache, found = Store(results, machine), OutcomeCache(machine), []
    written: dict[tuple[str, str], tuple[Judgement, str]] = {}
    for stack in stacks:
        records, address, details = list(store.on(stack)), stack_details(machine, stack), []
        found.append(judged := judge_stack(store, stack, records, cache))
        for record, outcome in zip(records, judged.outcomes, strict=True):
            key = record.case, record.version
            header = {
                "case": key[0],
                "version": key[1],
                "measuredAt": record.measured_at,
                "carried": str(record.carried or ""),
                "devices": judged.setups[key][1],
            }
            # The cache gives the very same judgement for equal evidence.
            if key in written and written[key][0] is outcome.judgement:
                details.append(header | {"sameAs": written[key][1]})
            else:
                written[key] = outcome.judgement, address
                details.append(header | _details(record, outcome.judgement))
        write_data(site, address, details)
        if records:
            narrowed = f"{stack_page(None, stack)}?{urlencode({'machine': machine})}"
            write_redirect(site, stack_page(machine, stack), narrowed)
    return found, store.problems


def _details(record: Record, judgement: Judgement) -> dict[str, Any]:
    failure, trial = record.failure or record.reference_failure, judged_trial(record)
    return {
        "findings": [{"verdict": each.verdict, "cause": each.cause} for each in judgement.findings],
        "isLaw": bool(parse_strategy(record.strategy).law),
        "unequal": _pairs(pair for each in (record, *record.culprits) for pair in unequal(each)),
        "lostState": _pairs(pair for each in (record, *record.culprits) for pair in each.lost_state),
        "culprits": [
            [listing(each.parts) or "none", found.verdict, found.cause]
            for each in record.culprits
            if (found := judge(each)).faults
        ],
        "remark": judgement.remark,
        "firstBadStep": min((each.step for each in judgement.faults if each.step), default=None),
        "traceback": failure and failure.detail,
        "neutralised": record.exact and record.exact.reference.neutralised,
        "exact": trial and _curves(trial),
        "asWritten": record.as_written and _curves(record.as_written),
    }


def _pairs(equalities: Iterable[Equality]) -> list[list[str]]:
    rows = ([each.name, each.error or each.got, each.expected or "no error"] for each in equalities)
    return list({row[0]: row for row in rows}.values())


def _curves(trial: Trial) -> dict[str, object]:
    """The loss curves of a trial's runs.

    The runs store their loss at the same steps, but one may stop early or go on longer, so the longest list is used.
    """
    runs = [trial.subject, trial.reference.run, *trial.reference.twins]
    return {
        "steps": max((run.curve.steps for run in runs), key=len),
        "case": trial.run and trial.run.curve.loss,
        "reference": trial.reference.run.curve.loss,
        "twins": [twin.curve.loss for twin in trial.reference.twins],
    }
