"""Reads one stack's records. Their curves and tracebacks go straight to disk, so a long history fits in memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distbench.judge.outcome import Outcome, outcome
from distbench.judge.references import Fingerprint
from distbench.records.schema import Devices, Record, StackInfo, Trial
from distbench.records.store import Store
from distbench.report.site.addresses import stack_details
from distbench.report.site.scripts import write_data


@dataclass(frozen=True)
class Measured:
    """What one machine measured on one stack."""

    machine: str
    outcomes: list[Outcome]
    installs: list[StackInfo]
    """Usually one. A workload's `requires` or another Python makes more."""
    setups: dict[tuple[str, str], tuple[int, Devices | None]]
    """By case and version: which install it ran in, and on which devices."""
    problems: list[str]


def read_stack(results: Path, machine: str, stack: str, site: Path) -> Measured:
    store = Store(results, machine)
    outcomes, details, setups = [], [], {}
    installs: list[StackInfo] = []
    prints: list[Fingerprint | None] = []
    for record in store.on(stack):
        judged = outcome(record)
        # A workload's cases have equal fingerprints, which need to be kept only once.
        outcomes.append(replace(judged, fingerprint=prints[_place(judged.fingerprint, prints)]))
        setups[record.case, record.version] = _place(record.stack, installs), record.devices
        details.append(_details(record, judged))
    write_data(site, stack_details(machine, stack), details)
    return Measured(machine, outcomes, installs, setups, store.problems)


def _place(value: object, known: list[Any]) -> int:
    if value not in known:
        known.append(value)
    return known.index(value)


def _details(record: Record, judged: Outcome) -> dict[str, object]:
    findings = judged.judgement.findings
    failure = record.failure or record.reference_failure
    return {
        "case": record.case,
        "version": record.version,
        "measuredAt": record.measured_at,
        "devices": record.devices and str(record.devices),
        "findings": [{"verdict": each.verdict, "cause": each.cause} for each in findings],
        "remark": judged.judgement.remark,
        "firstBadStep": min((each.step for each in judged.judgement.faults if each.step), default=None),
        "traceback": failure and failure.detail,
        "neutralised": record.exact and record.exact.reference.neutralised,
        "exact": record.exact and _curves(record.exact),
        "asWritten": record.as_written and _curves(record.as_written),
    }


def _curves(trial: Trial) -> dict[str, object]:
    """Runs share their steps, but one may stop early or go on longer."""
    runs = [trial.subject, trial.reference.run, *trial.reference.twins]
    return {
        "steps": max((run.curve.steps for run in runs), key=len),
        "case": trial.run and trial.run.curve.loss,
        "reference": trial.reference.run.curve.loss,
        "twins": [twin.curve.loss for twin in trial.reference.twins],
    }
