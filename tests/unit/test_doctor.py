"""`distbench doctor` on stand-ins for the Python of a machine with broken GPUs."""

import sys

import pytest
from helpers import distbench, examined, is_running

from distbench.diagnose.doctor.facts import machine_facts

# GPU 2 fails alone. The default hangs, NCCL hangs unless direct copies are off, and one sum is wrong.
BROKEN = """
import json, os, pathlib, sys, time
file, question = pathlib.Path(sys.argv[2]), json.loads(sys.argv[3])
file.touch()
answer = {}
if not question["devices"]:
    answer = {"facts": {"CUDA": "12.5"}, "gpus": 3}
elif "GPU:2" in question["devices"]:
    os.abort()
elif question["operation"] == "HierarchicalCopyAllReduce":
    answer = {"wrong": "3 values are wrong"}
elif len(question["devices"]) > 1 and question["operation"] in (None, "NcclAllReduce"):
    if "NCCL_P2P_DISABLE" not in os.environ:
        print(os.getpid(), file=open("hung", "a"), flush=True)
        time.sleep(600)
file.write_text(json.dumps(answer))
"""


def test_it_names_what_works_around_a_bad_device_and_a_hang(tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable}{BROKEN}")
    python.chmod(0o755)
    report, results = examined("--python", python, "--timeout=2", cwd=tmp_path, status=1)
    assert results == {
        "GPU:0 alone": "ok",
        "GPU:1 alone": "ok",
        "GPU:2 alone": "crashed",
        "the default": "hung",
        "NcclAllReduce": "hung",
        "NcclAllReduce and NCCL_P2P_DISABLE=1": "ok",
        "HierarchicalCopyAllReduce": "wrong",
        "ReductionToOneDevice": "ok",
    }
    assert '["GPU:0", "GPU:1"]' in report["works"]
    assert report["works"].endswith("NcclAllReduce()), with NCCL_P2P_DISABLE=1 set")
    assert report["advice"][0].startswith("Leave out GPU:2")
    assert [is_running(int(pid)) for pid in (tmp_path / "hung").read_text().split()] == [False, False]


def test_on_jax_nccl_is_the_only_all_reduce(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable}{BROKEN.replace('GPU:2', 'GPU:1').replace('NcclAllReduce', 'NCCL')}")
    python.chmod(0o755)
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    report, results = examined("--python", python, "--timeout=2", cwd=tmp_path, status=1)
    assert list(results.items())[3:] == [("NCCL", "hung"), ("NCCL and NCCL_P2P_DISABLE=1", "ok")]
    assert report["works"].endswith("[:2]), with only GPU:0, GPU:2 visible, with NCCL_P2P_DISABLE=1 set")


@pytest.mark.parametrize(("address", "asks_for_tpu"), [("", False), ("local", True)])
def test_jax_is_given_a_tpu_only_if_the_user_names_one(tmp_path, monkeypatch, address, asks_for_tpu):
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable}\nimport sys\nopen('asked', 'w').write(sys.argv[3])")
    python.chmod(0o755)
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("DISTBENCH_TPU", address)
    examined("--python", python, cwd=tmp_path, status=1)
    assert "jax_platforms" in (tmp_path / "asked").read_text()
    assert ("tpu" in (tmp_path / "asked").read_text()) == asks_for_tpu


def test_another_backend_is_refused(tmp_path):
    assert "measures only" in distbench("doctor", cwd=tmp_path, status=2, KERAS_BACKEND="torch").stderr


@pytest.mark.parametrize(
    ("python", "message"), [(sys.executable, "cannot import TensorFlow"), ("./none", "cannot run")]
)
def test_the_wrong_python_is_bad_input(tmp_path, python, message):
    assert message in distbench("doctor", "--python", python, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("kind", "state"),
    [(None, "off"), ("DMA-FQ", "on, and translating addresses"), ("identity", "on, in pass-through mode")],
)
def test_the_iommu_is_read_from_the_kernel(tmp_path, kind, state):
    assert "IOMMU" not in machine_facts(tmp_path)
    groups = tmp_path / "sys/kernel/iommu_groups"
    groups.mkdir(parents=True)
    if kind:
        (groups / "0").mkdir()
        (groups / "0/type").write_text(f"{kind}\n")
    assert machine_facts(tmp_path)["IOMMU"] == state
