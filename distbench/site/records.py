"""Reads and judges records stack by stack.

Their loss curves and tracebacks go straight into the site's data files, so that a long history fits in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distbench.core.findings import Judgement
from distbench.core.schema import Record, StackInfo, Trial
from distbench.judge.outcome import Outcome, OutcomeCache
from distbench.judge.speed_history import Speeds, speeds_of
from distbench.site.addresses import stack_details
from distbench.site.scripts import write_data
from distbench.store.store import Store


@dataclass(frozen=True)
class StackResults:
    """What one machine measured on one stack."""

    machine: str
    outcomes: list[Outcome]
    installs: list[StackInfo]
    """The stack's installations. There is one, unless a workload's `requires` or another Python adds more."""
    setups: dict[tuple[str, str], tuple[int, str]]
    """For each case and version, the index in `installs` of the installation that it ran in, and its devices."""
    speeds: Speeds
    """The paired timings of this stack against other stacks and against one device."""
    problems: list[str]


def read_stacks(results: Path, machine: str, stacks: Sequence[str], site: Path) -> list[StackResults]:
    """Reads the records of these stacks, and writes each stack's details file into `site`."""
    reader = _Reader(results, machine, site)
    return [reader.read(stack) for stack in stacks]


class _Reader:
    """Reads one machine's stacks in order.

    If a case's details are the same as on the previous stack, they are written once and the later stack refers to them.
    """

    def __init__(self, results: Path, machine: str, site: Path) -> None:
        self._results, self._machine, self._site = results, machine, site
        self._repeats = OutcomeCache()
        self._written: dict[tuple[str, str], tuple[Judgement, str]] = {}

    def read(self, stack: str) -> StackResults:
        store, address = Store(self._results, self._machine), stack_details(self._machine, stack)
        outcomes, details, setups = [], [], {}
        installs: list[StackInfo] = []
        for record in store.on(stack):
            outcomes.append(self._repeats.outcome(record))
            key, judgement, devices = (record.case, record.version), outcomes[-1].judgement, str(record.devices or "")
            if record.stack not in installs:
                installs.append(record.stack)
            setups[key] = installs.index(record.stack), devices
            header = {"case": key[0], "version": key[1], "measuredAt": record.measured_at, "devices": devices}
            if (
                key in self._written and self._written[key][0] is judgement
            ):  # `OutcomeCache` reuses it for equal evidence
                details.append(header | {"sameAs": self._written[key][1]})
            else:
                self._written[key] = judgement, address
                details.append(header | _details(record, judgement))
        write_data(self._site, address, details)
        return StackResults(self._machine, outcomes, installs, setups, speeds_of(store.pairings(stack)), store.problems)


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
