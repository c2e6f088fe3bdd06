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
if not question:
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
