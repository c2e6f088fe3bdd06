"""ParameterServerStrategy, with real servers on loopback."""

import json
from pathlib import Path

import pytest
from helpers import SOUND, WORKLOADS, found_in, is_running, measured

from distbench.runtime.process.loopback import local_cluster

pytestmark = pytest.mark.slow

FILES = [WORKLOADS / "served.py"]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return tmp_path_factory.mktemp("stalling") / "notes.json"


@pytest.fixture(scope="module")
def records(notes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STALLING_NOTES", str(notes))
        return measured(SOUND, "*/parameter-server*", "*/sharded*", files=FILES)


@pytest.mark.parametrize("case", ["Served/parameter-server-2+loop", "OwnStep/parameter-server-2"])
def test_a_custom_loop_agrees_with_one_device(records, case):
    assert found_in(records[case])[:2] == ("ok", set())
    assert records[case].devices.names == ("worker 0, CPU:0", "worker 1, CPU:0")


def test_every_worker_takes_steps_and_an_error_on_one_is_found(records):
    record = records["OneWorkerOff/parameter-server-3"]
    shares = [record.exact.run.epochs[0].figures[f"worker {index}"] for index in range(3)]
    assert shares == pytest.approx([2 / 5, 2 / 5, 1 / 5])
    verdict, kinds, _ = found_in(record)
    assert verdict == "drifted"
    assert "wrong updates" in kinds


def test_a_stalled_worker_has_hung_and_is_ended(records, notes):
    record = records["Stalling/parameter-server-2"]
    assert (found_in(record)[0], record.failure.phase, record.failure.step) == ("hung", "fit", 3)
    assert not is_running(json.loads(notes.read_text())["pid"])


def test_the_servers_have_a_network_of_their_own(records, notes):
    with local_cluster(0) as cluster:
        if not cluster.namespaces:
            pytest.skip("this machine allows no network namespace")
    assert json.loads(notes.read_text())["network"] != Path("/proc/self/ns/net").stat().st_ino


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        ("parameter-server-2+gpu", "only on the CPU"),
        ("parameter-server-2+xla-grad", "XLA cannot compile"),
        ("sharded-1x2", "needs the JAX backend"),
    ],
)
def test_what_tensorflow_cannot_run_is_skipped(records, strategy, reason):
    verdict, _, cause = found_in(records[f"Served/{strategy}"])
    assert verdict == "skipped"
    assert reason in cause


def test_keras_3_cannot_fit(records):
    verdict, _, cause = found_in(records["Served/parameter-server-2"])
    assert verdict == "crashed"
    assert "create_per_worker_dataset" in cause


def test_keras_2_fits_validates_and_evaluates_like_one_device():
    [record] = measured("tf-keras-2.18.0", "Served/parameter-server-2", files=FILES).values()
    assert found_in(record)[:2] == ("ok", set())
    assert "val_loss" in record.exact.run.epochs[-1].figures
    assert record.exact.run.evaluated["loss"] == pytest.approx(record.exact.run.on_one_device["loss"])
