"""Measures a case, writes its script and pins into a folder, and tries the script."""

import itertools
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from distbench.core.findings import Finding, Judgement, Kind
from distbench.core.schema import Record
from distbench.core.strategies import parse_strategy
from distbench.diagnose.choosing import choices, is_asked_for
from distbench.diagnose.repro import script
from distbench.diagnose.repro.script import NoScript
from distbench.diagnose.repro.slicing import slice_workload
from distbench.diagnose.repro.trying import ScriptRun, try_script
from distbench.diagnose.repro.users_script import copy_script
from distbench.diagnose.repro.workarounds import Attempt, other_releases, other_settings
from distbench.judge.figures import IN_TRAINING
from distbench.judge.triggers import root_findings
from distbench.judge.verdict import judge
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.progress import Progress
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case
from distbench.stacks.finder import Finder
from distbench.system.files import write_atomically
from distbench.system.paths import PACKAGE

SCRIPT, PINS, REPORT = "repro.py", "requirements.txt", "report.md"

# The largest of the user's data files that is copied. Larger files are only named in the report.
_MAX_DATA_FILE_BYTES = 25 * 10**6


@dataclass
class Reproduction:
    """A script that was written for one finding, and all else that the bug report needs."""

    record: Record
    finding: Finding
    folder: Path
    script: str
    tried: ScriptRun
    """The script's run on the stack that has the fault."""
    private_code: list[Path]
    """The user's own files from which the script has code."""
    data: dict[Path, bool]
    """The user's files that the workload reads, and whether each was copied."""
    attempts: list[Attempt] = field(default_factory=list)
    """The other settings and releases that were tried as workarounds."""
    contrast: ScriptRun | None = None
    """The script's run on the nearest release that works."""


class Reproducer:
    def __init__(self, finder: Finder, servers: ServerPool, case: Case, progress: Progress) -> None:
        self._finder, self._servers, self._case, self._progress = finder, servers, case, progress

    def reproduce(self, stack: str, folder: Path, asked: str | None) -> Reproduction:
        """Measures the case, writes the script and its pins into `folder`, and runs the script.

        `asked` is the value of --finding. A script that uses Fashion-MNIST is first tried without the real data, which
        is copied only if the fault does not show otherwise.
        """
        server, case = self._servers.get(stack), self._case
        self._progress.begin(f"training on {stack}")
        [(_, _, record)] = measure_fidelity([(server, case)])
        judgement = judge(record)
        finding = _choose_finding(judgement, asked, record)
        if not asked and (others := choices(each for each in judgement.faults if each is not finding)):
            self._progress.say(f"The case also has {others}, which --finding can choose instead")
        record = _culprit(record, finding)
        if finding.kind in script.WITHOUT_SCRIPT:
            raise NoScript(f"no script can be written for `{finding.kind}`. The finding is: {finding.cause}")
        if case.program:
            code = copy_script(case.program, record, folder)
        else:
            code = slice_workload(case.file, case.workload, script.reserved_names(server.installed.backend))
        write_atomically(folder / PINS, _requirements_text(record))
        data = self._copy_data([Path(each) for each in server.read], folder) if case.own_file else {}
        self._progress.begin("trying the script")
        data_choices = (False, True) if "fashion_mnist" in code.from_distbench else (False,)
        for real_data, checked in itertools.product(data_choices, _ways_to_check(record, finding)):
            if real_data:
                for name in ("fashion_mnist.npz", "FASHION-MNIST-LICENSE"):
                    shutil.copyfile(PACKAGE / "datasets" / name, folder / name)
            text = script.render(record, checked, code, real_data=real_data)
            write_atomically(folder / SCRIPT, text)
            if (
                tried := try_script(folder / SCRIPT, server.installed, server.log, confined=bool(case.program))
            ).shows_fault:
                break
        return Reproduction(record, finding, folder, text, tried, code.files if case.own_file else [], data)

    def add_workarounds(self, found: Reproduction, wrong: Collection[str]) -> None:
        """Tries nearby settings and releases, and adds the results to `found`. Stacks in `wrong` are not tried."""
        case, record = self._case, found.record
        found.attempts += other_settings(self._servers, case, record, self._progress)
        found.attempts += other_releases(self._finder, self._servers, case, record, wrong, self._progress)
        if good := next((each.stack for each in found.attempts if each.stack and each.works), None):
            server = self._servers.get(good)
            found.contrast = try_script(
                found.folder / SCRIPT, server.installed, server.log, confined=bool(case.program)
            )

    def _copy_data(self, read: list[Path], folder: Path) -> dict[Path, bool]:
        """Copies the data files that the workload has read, and returns whether each was copied.

        A file under the workload's folder or the working folder keeps its relative path, beside the script. Other files
        are not copied.
        """
        data = {}
        for path in sorted(each for each in read if each.is_file() and each.suffix != ".py"):
            if path.is_relative_to(PACKAGE):
                continue
            roots = [root for root in (self._case.file.parent, Path.cwd()) if path.resolve().is_relative_to(root)]
            destinations = {path.resolve().relative_to(root) for root in roots} - {
                Path(SCRIPT),
                Path(PINS),
                Path(REPORT),
            }
            data[path] = bool(destinations) and path.stat().st_size <= _MAX_DATA_FILE_BYTES
            for destination in destinations if data[path] else ():
                (folder / destination).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / destination)
        return data


def _choose_finding(judgement: Judgement, asked: str | None, record: Record) -> Finding:
    if not judgement.faults:
        cause = f" ({judgement.cause})" if judgement.cause else ""
        raise NoScript(
            f"there is no fault to reproduce: {record.case} on {record.stack.name} is {judgement.verdict}{cause}"
        )
    if matching := [each for each in judgement.faults if is_asked_for(each, asked)]:
        matching.sort(key=lambda each: each.kind in script.WITHOUT_SCRIPT)
        if parse_strategy(record.strategy).law:  # the drift says how the law is broken, and a collapse only follows
            matching = [each for each in matching if each in root_findings(judgement)] or matching
        # A script reads lost sharding off the variables, so it shows that more surely than any number beside it.
        return next((each for each in matching if each.kind is Kind.NOT_SHARDED), matching[0])
    raise NoScript(f"--finding can be {choices(judgement.faults)} here")


def _culprit(record: Record, finding: Finding) -> Record:
    """The record of the fewest of the workload's parts that show the finding."""
    for culprit in record.culprits:
        has_parts = not finding.trigger or " and ".join(culprit.parts) == finding.trigger
        if has_parts and any(each.kind is finding.kind for each in judge(culprit).faults):
            return culprit
    return replace(record, parts=(finding.trigger,)) if finding.trigger in record.parts else record


def _ways_to_check(record: Record, finding: Finding) -> list[Finding]:
    """The finding, and another form of it in case its script shows nothing.

    A figure may be wrong in the validation of fit() but right in evaluate(). And a law may spoil an optimizer's
    variable at a step, which reaches the weights only in the later steps.
    """
    if finding.kind is Kind.WRONG_FIGURES and not finding.pattern and any("val_" in each for each in finding.figures):
        return [finding, replace(finding, pattern=IN_TRAINING)]
    has_step = finding.kind is Kind.WRONG_UPDATES and finding.step and parse_strategy(record.strategy).law
    return [finding, replace(finding, step=None)] if has_step else [finding]


def _requirements_text(record: Record) -> str:
    info, commit = record.stack, record.stack.keras_commit
    pins = {name: f"{name}=={version}" for name, version in info.packages.items()}
    if commit and "keras" in pins:
        address = commit.url.partition("/commit/")[0]
        public = address and not commit.approximate
        pins["keras"] = f"keras @ git+{address}@{commit.hash}" if public else f"# Install Keras from commit {commit}"
    own_wheel = ["# TensorFlow was a wheel of the reporter's own."] if "tensorflow@" in info.name else []
    opening = f"# Python {info.python}. Install with --no-deps"
    opening += ": the Keras here may lie outside TensorFlow's own bound." if info.tensorflow else "."
    return "\n".join([opening, *own_wheel, *pins.values()]) + "\n"
