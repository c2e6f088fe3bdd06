"""Scripts that show a fault on JAX without distbench and without TensorFlow."""

import subprocess
from dataclasses import replace

import pytest
from helpers import WORKLOADS, distbench

from distbench.core.failures import Failure, FailureKind, Phase
from distbench.core.findings import Finding, Kind
from distbench.diagnose.repro.script import render
from distbench.diagnose.repro.slicing import slice_workload
from distbench.diagnose.repro.trying import try_script
from distbench.stacks.finder import Finder
from distbench.stacks.install import install

pytestmark = pytest.mark.slow

OLD, NEXT, NEW = "keras-3.9.2,jax", "keras-3.10.0,jax", "keras-3.16.0,jax"


def installed(name):
    finder = Finder()
    return install(finder.find(name), finder.lock(finder.find(name)))


def test_the_script_for_adams_slots_fails_on_its_release_and_passes_on_the_next(tmp_path):
    done = distbench("repro", OLD, "ShardedAdam/sharded-2x2", "--output=out", "--no-workarounds", cwd=tmp_path)
    assert "expected: each device holds" in done.stdout
    pins = (tmp_path / "out" / "requirements.txt").read_text()
    assert {"keras==3.9.2", "jax==0.5.3"} <= set(pins.splitlines())
    assert "tensorflow" not in pins.lower()
    assert r"- JAX: 0\.5.3" in (tmp_path / "out" / "report.md").read_text()
    python = installed(NEXT).python
    assert subprocess.run([python, "-I", "-c", "import distbench"], capture_output=True).returncode
    assert subprocess.run([python, "-I", "repro.py"], cwd=tmp_path / "out", capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("case", "finding", "phase", "statuses"),
    [
        ("PartialKey/sharded-1x2", Finding(Kind.NOT_SHARDED, "", pattern="weights"), None, {NEXT: 0, NEW: 1}),
        ("Tiny/multiworker-2", Finding(Kind.REPLICAS_APART, "", 1, pattern="unseeded"), None, {OLD: 1, NEXT: 0}),
        ("Uneven/multiworker-2", Finding(Kind.CRASHED, ""), Phase.UNAIDED_FIT, {NEW: 1}),
        ("Tiny/multiworker-2", Finding(Kind.WRONG_UPDATES, "", step=2), None, {NEW: 0}),
    ],
)
def test_a_script_fails_only_where_the_fault_is(record, tmp_path, case, finding, phase, statuses):
    workload, strategy = case.split("/")
    for name, status in statuses.items():
        stack = installed(name)
        failure = phase and Failure(FailureKind.CRASHED, phase, None, "")
        info = replace(record.stack, name=name, tensorflow="", jax="0.5.3", packages=stack.packages())
        code = slice_workload(WORKLOADS / "scripted_on_jax.py", workload, stack.backend.repro.reserved_names)
        text = render(replace(record, strategy=strategy, stack=info, failure=failure), finding, code, real_data=False)
        (tmp_path / "repro.py").write_text(text)
        tried = try_script(tmp_path / "repro.py", stack, tmp_path / "log")
        assert (tried.status, tried.shows_fault) == (status, bool(status)), (tmp_path / "log").read_text()
        assert "TypeError" not in tried.output
