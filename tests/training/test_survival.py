"""Kills, full disks, no index, a second run and an edit: finished results stay, and no verdict is false."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import SOUND, WORKLOADS, distbench, shown
from kills import KillTest
from slurm import started, wait_for

from distbench.store.store import Store
from distbench.system.cache import cache_dir

pytestmark = pytest.mark.slow

RUN = ["run", SOUND, "--workload=small.py", "--machine=test"]


@pytest.fixture
def folder(tmp_path):
    shutil.copy(WORKLOADS / "small.py", tmp_path)
    return tmp_path


def running(folder, *arguments):
    return started(sys.executable, "-m", "distbench", *arguments, cwd=folder, stderr=subprocess.PIPE, text=True)


def test_kills_lose_nothing_and_leave_no_half_built_stack(tmp_path):
    trial = KillTest(tmp_path, ["Schedule"], seed=1)
    trial.kill_install()
    trial.kill_run(1, after="[1/4]")
    assert trial.finish() == 4
    assert trial.kills["run"] == 1
    assert trial.checked > 0


def test_without_the_index_what_is_installed_is_measured_and_the_rest_is_named(folder, own_cache, monkeypatch):
    monkeypatch.delenv("DISTBENCH_CACHE")
    distbench("check", SOUND, SOUND, "--case=none", cwd=folder, status=2)
    (own_cache / "stacks").mkdir(parents=True)
    for each in cache_dir().glob(f"stacks/{SOUND}-*/"):
        (own_cache / "stacks" / each.name).symlink_to(each)
    offline = {"UV_DEFAULT_INDEX": "http://127.0.0.1:9/", "UV_HTTP_RETRIES": "0", "UV_CACHE_DIR": str(folder / "uv")}
    arguments = ["run", "keras-3.9.2..keras-3.11.0", *RUN[2:], "--case=*/single"]
    said = distbench(*arguments, cwd=folder, status=2, DISTBENCH_CACHE=str(own_cache), **offline).stderr
    assert "not measured, for the reasons above: keras-3.9.2, keras-3.11.0" in said
    assert {key: row["verdict"] for key, row in shown(folder).items()} == {("Small/single", SOUND): "ok"}
    assert all(each.is_symlink() for each in own_cache.glob("stacks/*/"))


@pytest.fixture
def small_disk(folder):
    """A disk of 3 MB at `disk`, which only the commands that are run through it can see."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace, and so root")
    (folder / "disk").mkdir()
    script = "mount -t tmpfs -o size=3m small disk && echo up && exec sleep infinity"
    with started("unshare", "--mount", "sh", "-c", script, cwd=folder, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"up\n"

        def run(*arguments, status, **variables):
            inside = ["nsenter", f"--target={holder.pid}", "--mount", "--wd", sys.executable, "-m", "distbench"]
            done = subprocess.run([*inside, *arguments], env=os.environ | variables, capture_output=True, text=True)
            assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
            return done.stderr

        yield run, Path(f"/proc/{holder.pid}/cwd/disk")


def fill(disk, room=0):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))


def test_a_full_results_disk_keeps_what_is_finished_and_the_next_run_resumes(small_disk):
    run, disk = small_disk
    arguments = *RUN, "--results=disk/results", "--no-timing"
    run(*arguments, "--case=*/single", status=0)
    before = Store(disk / "results", "test").all()
    fill(disk)
    assert "is full" in run(*arguments, status=2)
    assert "is full" in run("publish", "--results=disk/results", "--output=disk/public", status=2)
    assert Store(disk / "results", "test").all() == before
    (disk / "filler").unlink()
    assert "1 already measured, 1 to go" in run(*arguments, status=0)


def test_a_full_temporary_folder_is_no_crash_of_the_stack(small_disk, folder):
    run, disk = small_disk
    fill(disk, room=2**15)
    assert "is full" in run(*RUN, status=2, TMPDIR=str(folder / "disk"))
    assert Store(folder / "results", "test").all() == []


def test_a_full_cache_leaves_no_stack(small_disk, folder):
    run, disk = small_disk
    said = run(*RUN, status=2, DISTBENCH_CACHE=str(folder / "disk"), UV_CACHE_DIR=str(cache_dir() / "uv"))
    assert "No space left" in said or "is full" in said
    assert not list(disk.glob("stacks/*/"))


NOTING = """
import os, time, keras, small

class Note(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        timed = any(type(each).__name__ == "_Clock" for each in self.others())
        with open("steps", "a") as file:
            print(time.time(), os.getsid(0), timed, file=file)

    def others(self):
        import sys
        frame = sys._getframe()
        while not hasattr(frame.f_locals.get("self"), "callbacks"):
            frame = frame.f_back
        return frame.f_locals["self"].callbacks

class First(small.Small):
    epochs = 1

    def callbacks(self):
        return [Note()]

class Second(First):
    pass
"""


PAUSING = """
import pathlib, time, keras, small

class Pause(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.began = time.monotonic()

    def on_train_batch_begin(self, batch, logs=None):
        if batch == 2 and not pathlib.Path("resumed").exists():
            pathlib.Path("begun.tmp").write_text(str(time.monotonic() - self.began))  # a first step adds allowance
            pathlib.Path("begun.tmp").rename("begun")
            while not pathlib.Path("resumed").exists():
                time.sleep(0.05)

class Pausing(small.Small):
    stall_timeout = 3

    def callbacks(self):
        return [Pause()]
"""


def test_two_runs_share_a_folder_and_never_time_against_each_other(folder):
    (folder / "noting.py").write_text(NOTING)
    arguments = "run", SOUND, "--workload=noting.py", "--machine=test"
    with (
        running(folder, *arguments, "--case=First/single") as one,
        running(folder, *arguments, "--case=Second") as two,
    ):
        said = [each.communicate()[1] for each in (one, two)]
    assert (one.returncode, two.returncode) == (0, 0), said
    assert [row["verdict"] for row in shown(folder).values()] == ["ok"] * 3
    [exported] = folder.glob("results/test/*-*.json")
    assert {name.split(".")[1] for name in json.loads(exported.read_text())["results"]} == {"First", "Second"}
    steps = [line.split()[1:] for line in sorted((folder / "steps").read_text().splitlines())]
    stretches = [step for step, before in zip(steps, [None, *steps], strict=False) if step != before]
    assert len({server for server, _ in steps}) == 2
    assert 2 <= sum(timed == "True" for _, timed in stretches) <= 3, "no step of the other run fell into a timing"


def test_a_run_that_is_suspended_for_longer_than_its_stall_timeout_has_not_hung(folder):
    (folder / "pausing.py").write_text(PAUSING)
    with running(folder, "run", SOUND, "--workload=pausing.py", "--case=*/single", "--no-timing") as run:
        wait_for((folder / "begun").exists)
        everything = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        for each in everything:
            each.suspend()
        time.sleep(3 + 2 * float((folder / "begun").read_text()) + 1)
        for each in everything:
            each.resume()
        time.sleep(1)
        (folder / "resumed").touch()
        assert "Pausing/single: ok" in run.communicate()[1]


def test_an_edit_in_mid_run_is_not_stored_under_the_old_version(folder):
    waiting = (
        "import pathlib, time\n        pathlib.Path('begun').touch()\n        time.sleep(1)\n        return blobs()"
    )
    source = (folder / "small.py").read_text().replace("return blobs()", waiting)
    (folder / "small.py").write_text(source)
    with running(folder, *RUN) as run:
        wait_for((folder / "begun").exists)
        (folder / "small.py").write_text(source.replace("SGD(0.1)", "SGD(0.2)"))
        assert "was edited while Small/single was measured" in run.communicate()[1]
    assert run.returncode == 2
    assert Store(folder / "results", "test").all() == []
