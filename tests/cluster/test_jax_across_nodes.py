"""A training on JAX whose two processes run on different nodes."""

import json
import os
import subprocess
import sys

import pytest
from helpers import WORKLOADS, shown
from slurm import private_network, started, two_nodes

from distbench.stacks.finder import Finder
from distbench.stacks.install import install
from distbench.store.store import Store

pytestmark = [pytest.mark.real, pytest.mark.slow]

STACK, CASE = "keras-3.16.0,jax", "Placed/multiworker-2"


@pytest.fixture(autouse=True)
def installed():
    """The nodes have no package index."""
    finder = Finder()
    install(finder.find(STACK), finder.lock(finder.find(STACK)))


def running(inside, environment, folder, executor):
    return started(
        *(*inside, sys.executable, "-m", "distbench", "run", STACK, f"--executor={executor}", "--no-timing"),
        *(f"--workload={WORKLOADS / 'scripted_on_jax.py'}", f"--case={CASE}", "--machine=test"),
        cwd=folder,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
    )


def require_success(*processes):
    for process in processes:
        said = process.communicate(timeout=600)[1]
        assert process.returncode == 0, said


def workers_in(folder):
    return {json.loads(line)["worker"] for line in (folder / "places").read_text().splitlines()}


def require_ok_on_two_nodes(folder):
    assert shown(folder)[CASE, STACK]["verdict"] == "ok"
    [record] = (each for each in Store(folder / "results", "test").all() if each.case == CASE)
    assert str(record.devices) == "2 \u00d7 CPU on 2 nodes"


def test_under_a_launcher(tmp_path):
    def launched(inside, role):
        cluster = {"chief": ["127.0.0.1:2222"], "worker": ["127.0.0.2:2223"]}
        (tmp_path / role / "tmp").mkdir(parents=True)
        config = json.dumps({"cluster": cluster, "task": {"type": role, "index": 0}})
        environment = os.environ | {"TF_CONFIG": config, "TMPDIR": str(tmp_path / role / "tmp")}
        return running(inside, environment, tmp_path / role, "launcher")

    with private_network() as inside, launched(inside, "chief") as chief, launched(inside, "worker") as worker:
        require_success(chief, worker)
    require_ok_on_two_nodes(tmp_path / "chief")
    assert (workers_in(tmp_path / "chief"), workers_in(tmp_path / "worker")) == ({0}, {1})


def test_on_slurm(tmp_path):
    with two_nodes() as slurm, running(slurm.inside, slurm.environment, tmp_path, "slurm") as run:
        require_success(run)
    require_ok_on_two_nodes(tmp_path)
    assert workers_in(tmp_path) == {0, 1}
