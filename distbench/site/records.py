"""Reads records stack by stack. Their curves and tracebacks go straight to disk, so a long history fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.core.findings import Judgement
from distbench.core.schema import Record, StackInfo, Trial
from distbench.judge.outcome import Outcome, Repeats
from distbench.judge.pace import Speeds, speeds_of
from distbench.site.addresses import stack_details
from distbench.site.scripts import write_data
from distbench.store.store import Store


@dataclass(frozen=True)
class Measured:
    """What one machine measured on one stack."""

    machine: str
    outcomes: list[Outcome]
    installs: list[StackInfo]
    """Usually one. A workload's `requires` or another Python makes more."""
    setups: dict[tuple[str, str], tuple[int, str]]
    """By case and version: which install it ran in, and on which devices."""
    speeds: Speeds
    """Against other stacks and one device, where they were timed in pairs."""
    problems: list[str]


def read_stacks(results: Path, machine: str, stacks: Sequence[str], site: Path) -> list[Measured]:
    reader = _Reader(results, machine, site)
    return [reader.read(stack) for stack in stacks]


class _Reader:
    """Details that repeat those of the stack before are written once, and later stacks point to them."""

    def __init__(self, results: Path, machine: str, site: Path) -> None:
        self._results, self._machine, self._site = results, machine, site
        self._repeats = Repeats()
        self._written: dict[tuple[str, str], tuple[Judgement, str]] = {}

    def read(self, stack: str) -> Measured:
        store, address = Store(self._results, self._machine), stack_details(self._machine, stack)
        outcomes, details, setups = [], [], {}
        installs: list[StackInfo] = []
        for record in store.on(stack):
            outcomes.append(self._repeats.outcome(record))
            key, judgement, devices = (record.case, record.version), outcomes[-1].judgement, str(record.devices or "")
            if record.stack not in installs:
                installs.append(record.stack)
            setups[key] = installs.index(record.stack), devices
            own = {"case": key[0], "version": key[1], "measuredAt": record.measured_at, "devices": devices}
            if key in self._written and self._written[key][0] is judgement:  # the same object, for the same evidence
                details.append(own | {"sameAs": self._written[key][1]})
            else:
                self._written[key] = judgement, address
                details.append(own | _details(record, judgement))
        write_data(self._site, address, details)
        return Measured(self._machine, outcomes, installs, setups, speeds_of(store.pairings(stack)), store.problems)


def _details(record: Record, judgement: Judgement) -> dict[str, Any]:
    failure = record.failure or record.reference_failure
    return {
        "findings": [{"verdict": each.verdict, "cause": each.cause} for each in judgement.findings],
        "remark": judgement.remark,
        "firstBadStep": min((each.step for each in judgement.faults if each.step), default=None),
        "traceback": failure and failure.detail,
        "neutralised": record.exact and record.exact.reference.neutralised,
        "exact": record.judged and _curves(record.judged),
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
