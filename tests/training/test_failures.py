"""A case that fails is a result, and bad input is a message."""

import sys

import pytest
from helpers import ROOT, SOUND, WORKLOADS, distbench, is_running, shown

from distbench.store.store import Store

pytestmark = pytest.mark.slow

RUN = ["run", SOUND, f"--workload={WORKLOADS / 'failing.py'}", "--machine=test"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    done = distbench(*RUN, cwd=folder)
    assert "tensorflow/core" not in done.stdout + done.stderr
    return folder


@pytest.mark.parametrize(
    ("case", "verdict", "cause"),
    [
        ("Failing/mirrored-2", "crashed", "ValueError: cannot open secret.bin <b>@someone</b> (in fit, step 4)"),
        ("Killed/mirrored-2", "crashed", "runs out of memory (in fit, step 4)"),
        ("SegfaultNowAndThen/mirrored-2", "crashed", "the process died of SIGSEGV (in fit, step 4)"),
        ("SegfaultOnce/mirrored-2", "ok", "once, the process died of SIGSEGV (in fit, step 4)"),
        ("Stuck/mirrored-2", "hung", "(in fit, step 4)"),
        ("WithoutData/single", "skipped", "data() returned arrays of different lengths: [255, 256]"),
        ("WithoutData/mirrored-2", "skipped", "different lengths"),
        ("FailingOnOneDevice/mirrored-2", "inconclusive", "no reference to compare with: ValueError"),
        ("FailingAfterFit/mirrored-2", "crashed", "any number of replicas (in after_fit())"),
        ("WithoutCall/single", "ok", ""),
        ("WithoutCall/mirrored-2", "crashed", "Unable to automatically build the model"),
        ("Stuck/single", "ok", ""),
    ],
)
def test_a_failure_is_that_cases_verdict(folder, case, verdict, cause):
    result = shown(folder)[case, SOUND]
    assert result["verdict"] == verdict
    assert cause in (result["cause"] or "")


def test_a_crash_that_never_came_back_leaves_the_case_timed(folder):
    [once] = [record for record in Store(folder / "results", "test").all() if record.rare_crash]
    assert once.case == "SegfaultOnce/mirrored-2"
    assert once.timing
    assert (folder / "SegfaultOnce.tries").stat().st_size >= 8


def test_a_hang_has_its_stack_and_leaves_no_process(folder):
    [stuck] = [record for record in Store(folder / "results", "test").all() if record.case == "Stuck/mirrored-2"]
    assert 'File "failing.py"' in stuck.failure.detail
    assert not is_running(int((folder / "child.pid").read_text()))


def test_records_hold_no_local_path(folder):
    texts = [path.read_text() for path in folder.glob("results/test/records/*/*")]
    assert len(texts) == 18
    for text in texts:
        assert not any(path in text for path in (str(ROOT), str(folder), "site-packages", sys.base_prefix))


def test_a_second_run_measures_only_what_is_missing_or_damaged(folder):
    paths = sorted(folder.glob("results/test/records/*/*.jsonl"))
    before = {path: path.read_bytes() for path in paths[:-1]}
    paths[-1].write_text('{"format":1,"workl')
    done = distbench(*RUN, cwd=folder)
    assert "17 already measured, 1 to go" in done.stderr
    assert {path: path.read_bytes() for path in paths[:-1]} == before
    assert paths[-1].with_suffix(".unreadable").read_text() == '{"format":1,"workl'
    assert len(shown(folder)) == 18


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("x = 1", "defines no subclass of distbench.Workload"),
        ("from distbench import Workload\nclass A(Workload): pass", "A does not define data() or model()"),
        ("from distbench import Workload\nclass A(Workload): strategies = ['mirored-2']", "strategy 'mirored-2'"),
    ],
)
def test_a_workload_that_does_not_load_is_exit_2(tmp_path, source, message):
    (tmp_path / "my-model.py").write_text(source)
    done = distbench("check", SOUND, SOUND, "--workload", "my-model.py", cwd=tmp_path, status=2)
    assert message in done.stderr
    assert "my-model.py" in done.stderr
    assert done.stdout == ""
