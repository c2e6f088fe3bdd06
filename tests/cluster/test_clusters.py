"""Runs that span nodes, on a real Slurm and under TF_CONFIG, against the same run on one machine."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import SOUND, WORKLOADS, distbench, shown
from slurm import private_network, started, two_nodes, wait_for

from distbench.store.store import Store

pytestmark = [pytest.mark.real, pytest.mark.slow]


BEFORE = "keras-3.9.2"
SUITE = [f"--workload={WORKLOADS / 'spanning.py'}", "--machine=test", "--timing-seconds=0"]
LOOP = "Spanning/multiworker-2+loop"


def verdicts(folder, stack=None):
    rows = shown(folder).items()
    return {
        key: (row["verdict"], {each["kind"] for each in row["findings"]})
        for key, row in rows
        if stack in (None, key[1])
    }


def places(folder):
    return [json.loads(line) for line in (folder / "places").read_text().splitlines()]


def running(inside, environment, folder, *arguments):
    return started(
        *inside,
        *(sys.executable, "-m", "distbench", "run", *arguments, *SUITE),
        cwd=folder,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )


def finished(process, status=0):
    said = process.communicate(timeout=600)[1]
    assert process.returncode == status, said
    assert "Traceback" not in said
    return said


def held(folder):
    """The second worker, once it waits."""
    wait_for((folder / "held").exists)
    return json.loads((folder / "held").read_text())


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """It also installs the stacks, which the nodes cannot."""
    folder = tmp_path_factory.mktemp("local")
    distbench("run", f"{BEFORE}..{SOUND}", *SUITE, "--no-timing", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def slurm():
    with two_nodes() as cluster:
        yield cluster


def on_slurm(slurm, folder, *arguments):
    return running(
        slurm.inside, slurm.environment | {"SBATCH_JOB_NAME": "the user's"}, folder, *arguments, "--executor=slurm"
    )


def test_two_nodes_give_the_local_verdicts_though_a_job_is_killed(slurm, local, tmp_path):
    (tmp_path / "hold").touch()
    with on_slurm(slurm, tmp_path, f"{BEFORE}..{SOUND}", "--no-timing", "--partition=main", "--time=0:30:00") as run:
        slurm.ask("scancel", "--signal=KILL", "--full", held(tmp_path)["job"])
        wait_for(lambda: held(tmp_path)["job"] not in slurm.ask("squeue", "--noheader", "--format=%A").split())
        (tmp_path / "hold").unlink()
        said = finished(run)
    assert "ended before it had finished, so it is tried again" in said
    assert verdicts(tmp_path) == verdicts(local)
    assert {"ok", "crashed", "drifted", "misreported"} <= {verdict for verdict, _ in verdicts(local).values()}
    assert {(each["worker"], each["node"]) for each in places(tmp_path) if each["worker"] is not None} == {
        (0, "one"),
        (1, "two"),
    }
    spanning = [each for each in Store(tmp_path / "results", "test").all() if each.case == LOOP]
    assert [str(each.devices) for each in spanning] == ["2 \u00d7 CPU on 2 nodes"] * 2


def test_both_sides_of_a_timed_pair_run_on_the_same_nodes(slurm, local, tmp_path):
    with on_slurm(slurm, tmp_path, f"{BEFORE}..{SOUND}", f"--case={LOOP}", "--no-timing") as run:
        finished(run)
    (tmp_path / "places").unlink()
    with on_slurm(slurm, tmp_path, f"{BEFORE}..{SOUND}", f"--case={LOOP}") as run:
        assert "2 already measured, 0 to go" in finished(run)
    assert shown(tmp_path)[LOOP, SOUND]["speed_against"][BEFORE]["pairs"] >= 1
    seats = {
        keras: {
            (each["job"], each["worker"], each["node"])
            for each in places(tmp_path)
            if each["keras"] == keras and each["worker"] is not None
        }
        for keras in ("3.9.2", "3.10.0")
    }
    assert seats["3.10.0"] and seats["3.10.0"] <= seats["3.9.2"], "a pair's sides share a job and its nodes"


def test_a_preempted_job_is_requeued_and_ctrl_c_cancels_it(slurm, local, tmp_path):
    (tmp_path / "hold").touch()
    with on_slurm(slurm, tmp_path, SOUND, f"--case={LOOP}") as run:
        job = held(tmp_path)["job"]
        slurm.ask("srun", "--partition=urgent", "--nodes=2", "--exclusive", "true")
        assert wait_for(lambda: slurm.jobs("--states=PENDING")) == [job]
        assert "Restarts=1" in slurm.ask("scontrol", "show", "job", job)
        run.send_signal(signal.SIGINT)
        assert "The jobs are cancelled" in finished(run, 130)
    wait_for(lambda: not slurm.jobs(), 30)
    assert Store(tmp_path / "results", "test").all() == [], "a training that Slurm ended has no verdict"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--partition=none", "give --partition one of: main, urgent"),
        ("--sbatch=constraint=none", "Slurm refuses the job"),
    ],
)
def test_what_slurm_cannot_give_is_named(slurm, local, tmp_path, option, message):
    with on_slurm(slurm, tmp_path, SOUND, option) as run:
        assert message in finished(run, 2)


def launched(inside, folder, role, *arguments):
    """Each has its own folders, as pods do."""
    cluster = {"chief": ["127.0.0.1:2222"], "worker": ["127.0.0.2:2223"]}
    (folder / role / "tmp").mkdir(parents=True, exist_ok=True)
    config = json.dumps({"cluster": cluster, "task": {"type": role, "index": 0}})
    environment = os.environ | {"TF_CONFIG": config, "TMPDIR": str(folder / role / "tmp")}
    return running(inside, environment, folder / role, SOUND, *arguments, "--executor=launcher", "--no-timing")


def test_a_launcher_that_loses_a_node_stores_no_verdict_and_resumes(local, tmp_path):
    cases = "--case=*+loop"
    (tmp_path / "worker").mkdir()
    (tmp_path / "worker" / "hold").touch()
    with private_network() as inside:
        with launched(inside, tmp_path, "chief", cases) as chief, launched(inside, tmp_path, "worker", cases) as worker:
            held(tmp_path / "worker")
            worker.kill()
            assert "the node 127.0.0.2:2223 is gone" in finished(chief, 2)
        assert not list(tmp_path.glob("chief/results/test/records/*/*"))
        (tmp_path / "worker" / "hold").unlink()
        with launched(inside, tmp_path, "chief", cases) as chief, launched(inside, tmp_path, "worker", cases) as worker:
            finished(chief)
            finished(worker)
    assert verdicts(tmp_path / "chief") == {
        key: each for key, each in verdicts(local, SOUND).items() if "+loop" in key[0]
    }
    assert {each["worker"] for each in places(tmp_path / "worker")} == {1}
    assert not (tmp_path / "worker" / "results").exists()
    assert not list(tmp_path.glob("*/tmp/distbench-scratch-*")), "the killed one's folders are cleared too"
