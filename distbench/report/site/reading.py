"""Reads one stack's records. Their curves and tracebacks go straight to disk, so a long history fits in memory."""

from dataclasses import dataclass
from pathlib import Path

from distbench.judge.outcome import Outcome, outcome
from distbench.records.schema import Record, Reference, StackInfo, Trial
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
    setups: dict[tuple[str, str], tuple[int, str]]
    """By case and version: which install it ran in, and on which devices."""
    problems: list[str]


def read_stack(results: Path, machine: str, stack: str, site: Path) -> Measured:
    store = Store(results, machine)
    details, setups = [], {}
    outcomes: list[Outcome] = []
    installs: list[StackInfo] = []
    shared: list[Reference | None] = []
    for record in store.on(stack):
        references = [trial.reference if trial else None for trial in (record.exact, record.as_written)]
        outcomes.append(outcome(record, outcomes[-1].fingerprint if references == shared else None))
        shared = references
        if record.stack not in installs:
            installs.append(record.stack)
        setups[record.case, record.version] = installs.index(record.stack), str(record.devices or "")
        details.append(_details(record, outcomes[-1]))
    write_data(site, stack_details(machine, stack), details)
    return Measured(machine, outcomes, installs, setups, store.problems)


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
