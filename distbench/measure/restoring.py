"""Checks that a model which the old stack has saved loads, predicts and resumes on the new one."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from distbench.core.findings import Finding
from distbench.core.observations import Restored
from distbench.core.schema import Record
from distbench.judge.observations import judge_restored
from distbench.judge.upgrade import CaseComparison, Change
from distbench.measure.job_runner import JobRunner
from distbench.measure.timing import CaseOnStack
from distbench.project.programs import WEIGHTS_SUFFIX
from distbench.project.sources import names_in_code, strings_in_code
from distbench.runtime.tasks import RestoreModels, SaveModel
from distbench.system.scratch import scratch_folder

_DEFAULT_FILE = "model.keras"
_SAVING_NAMES = frozenset(["save", "save_model", "save_weights", "load_model", "load_weights", "ModelCheckpoint"])

RestoredOnBoth = list[tuple[Restored, Restored]]


def _files_like_those_of(file: Path) -> tuple[str, ...]:
    """A file name for each of the formats that the user's code names."""
    suffixes = (WEIGHTS_SUFFIX, ".h5", ".keras")
    named = {next((each for each in suffixes if text.endswith(each)), "") for text in strings_in_code(file)}
    return tuple(f"model{each}" for each in suffixes if each in named) or (_DEFAULT_FILE,)


def restore_on_both(old: CaseOnStack, new: CaseOnStack) -> RestoredOnBoth:
    """Saves on the old stack, and returns what each stack makes of each file. It is empty if nothing was saved."""
    files = _files_like_those_of(old.case.file)
    with scratch_folder() as scratch:
        (folder := scratch / "saved").mkdir()
        with contextlib.closing(JobRunner(old.server, old.case)) as jobs:
            *_, on_old = jobs.ask_in_turn(SaveModel(folder, files), RestoreModels(folder, files))
        if not (usable := [each for each in on_old.value or () if not each.error]):
            return []
        with contextlib.closing(JobRunner(new.server, new.case)) as jobs:
            [on_new] = jobs.ask_in_turn(RestoreModels(folder, tuple(each.file for each in usable)))
    reason = on_new.failure.reason if on_new.failure else ""
    return list(zip(usable, on_new.value or [Restored(each.file, reason) for each in usable], strict=True))


def _is_promised(old: Record, new: Record) -> bool:
    """Keras promises that a release loads the files of earlier ones with the same major version."""
    before, after = Version(old.stack.keras or "0"), Version(new.stack.keras or "0")
    return before.major == after.major and before.release <= after.release


def with_restoring(case: CaseComparison, file: Path, restored: RestoredOnBoth) -> tuple[CaseComparison, list[str]]:
    """Adds a finding if a saved model does not come back, and returns the sentences for what was not tested.

    Where Keras promises nothing, it is a finding only for a program that saves or loads models.
    """
    assert case.records
    old, new = case.records
    if not restored:
        return case, [f"A saved model of {old.workload}: {old.stack.name} cannot save it and load it again."]
    judged = (judge_restored(*each, old.stack.name, trains_alike=not case.reference_change) for each in restored)
    findings: Sequence[Finding] = list(filter(None, judged))
    if not findings:
        return case, []
    if not (_is_promised(old, new) or names_in_code(file) & _SAVING_NAMES):
        return case, [f"Saved models, since {old.workload} saves none. If you have any: {findings[0].cause}."]
    joined = replace(
        findings[0],
        cause="; ".join(each.cause for each in findings),
        figures=frozenset(name for each in findings for name in each.figures),
    )
    ordered = sorted([*case.new.findings, joined], key=lambda each: -each.verdict.severity)
    return replace(case, new=replace(case.new, findings=tuple(ordered)), change=Change.REGRESSED), []
