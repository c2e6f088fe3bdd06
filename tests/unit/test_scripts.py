"""Every script of `distbench repro` is complete Python. tests/training/ runs some of them."""

import itertools
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import WORKLOADS

from distbench.backends import backend_of
from distbench.core.failures import Failure, FailureKind, Phase
from distbench.core.findings import Finding, Kind
from distbench.core.laws import CHECKPOINT_LAWS, Law
from distbench.diagnose.repro.script import WITHOUT_SCRIPT, render, reserved_names
from distbench.diagnose.repro.slicing import slice_workload

KINDS = (Kind.WRONG_UPDATES, Kind.WRONG_FIGURES, Kind.NOT_EQUAL)
FAULTS = [
    each
    for each in Kind
    if each.verdict.is_fault and each not in WITHOUT_SCRIPT and each not in (Kind.NOT_SHARDED, Kind.STATE_LOST)
]


@pytest.mark.parametrize("stack", ["keras-3.16.0", "keras-3.16.0,jax"])
def test_a_script_defines_every_name_that_it_uses(record, tmp_path, stack):
    code = slice_workload(WORKLOADS / "scripted_laws.py", "Pairs", reserved_names(backend_of(stack)))
    record = replace(record, stack=replace(record.stack, name=stack))
    cases = [(law, kind, None) for law in Law for kind in KINDS[: 3 if law in (Law.RELOAD, Law.COUNTED) else 2]]
    cases += [(law, Kind.STATE_LOST, None) for law in CHECKPOINT_LAWS]
    cases += [(Law.RELOAD, Kind.CRASHED, phase) for phase in (Phase.FIT, Phase.EVALUATE, Phase.MUST_EQUAL)]
    cases += [(Law.RESUME, kind, None) for kind in FAULTS]
    for number, (law, kind, phase) in enumerate(cases):
        if not (law is Law.DENSE and "jax" in stack):
            failure = phase and Failure(FailureKind.CRASHED, phase, None, "")
            case = replace(record, strategy=f"mirrored-2+{law}", failure=failure)
            (tmp_path / f"{law}-{number}.py").write_text(render(case, Finding(kind, ""), code, real_data=False))
    for number, (strategy, kind) in enumerate(itertools.product(["multiworker-2+loop", "mirrored-2"], FAULTS)):
        text = render(replace(record, strategy=strategy), Finding(kind, ""), code, real_data=False)
        (tmp_path / f"plain-{number}.py").write_text(text)
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821,F401", tmp_path]
    done = subprocess.run(ruff, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
