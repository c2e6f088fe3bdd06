"""Whatever happens to a worker or to distbench itself, the verdict is true and no process is left."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import SOUND, WORKLOADS, found_in, is_running

from distbench.store.store import Store

pytestmark = pytest.mark.slow

RUN = ["run", SOUND, f"--workload={WORKLOADS / 'waiting.py'}", "--case=*/multiworker*", "--machine=test"]


@contextlib.contextmanager
def run_in_mid_training(folder):
    """Gives the host and the second worker's id. Afterwards, all that the host started must end."""
    with subprocess.Popen(
        [sys.executable, "-m", "distbench", *RUN],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as host:
        while not (folder / "worker.pid").exists():
            assert host.poll() is None
            time.sleep(0.1)
        children = [child.pid for child in psutil.Process(host.pid).children(recursive=True)]
        yield host, int((folder / "worker.pid").read_text())
        assert "Traceback" not in host.communicate()[1]
    assert len(children) >= 4, "the server, two workers and a daemon"
    deadline = time.monotonic() + 30
    while any(map(is_running, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_running, children))


def record_after(fault, folder):
    with run_in_mid_training(folder) as (host, worker):
        os.kill(worker, fault)
    assert host.returncode == 0
    [record] = Store(folder / "results", "test").all()
    assert (record.failure.phase, record.failure.step, record.failure.worker) == ("fit", 4, 1)
    return record


def test_a_stopped_worker_has_hung(tmp_path):
    record = record_after(signal.SIGSTOP, tmp_path)
    verdict, _, cause = found_in(record)
    assert verdict == "hung"
    assert "stopped by a signal (in fit, step 4, worker 1)" in cause
    first, second = record.failure.detail.split("== worker 1")
    assert 'File "distbench/runtime/process/children.py"' in first, "it still waits in the step, or has given up by now"
    assert 'File "waiting.py"' in second


def test_a_killed_worker_has_crashed(tmp_path):
    verdict, _, cause = found_in(record_after(signal.SIGKILL, tmp_path))
    assert verdict == "crashed"
    assert "killed by SIGKILL" in cause


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_false_verdict(tmp_path, interruption):
    with run_in_mid_training(tmp_path) as (host, _):
        os.kill(host.pid, interruption)
    assert host.returncode not in (0, 1)
    assert not list(tmp_path.glob("results/*/*/**/*.jsonl"))
