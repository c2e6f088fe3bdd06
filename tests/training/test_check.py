"""`distbench check` on real stacks, from the checkout and from installs outside it."""

import json
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SOUND, WORKLOADS, checked, command, distbench

pytestmark = pytest.mark.slow

OWN_WORKLOAD = """
import keras
import numpy as np
import tomli_w
from distbench import Workload

class Mine(Workload):
    strategies = ["mirrored-2"]
    requires = ["tomli-w"]

    def model(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def data(self):
        x = np.random.rand(128, 4)
        return x, x.sum(axis=1)
"""

READING_WORKLOAD = """
import sys
import keras
import numpy as np
from distbench import Workload

class Mine(Workload):
    strategies = []

    def model(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def data(self):
        sys.path.append("elsewhere")
        from settings import EXAMPLES

        x = np.random.rand(EXAMPLES, 4)
        return x, x.sum(axis=1)
"""


def test_what_moves_on_one_device_and_a_gross_slowdown_are_no_go(tmp_path):
    arguments = SOUND, "keras==3.9.2", "--workload", WORKLOADS / "by_version.py", "--trigger-seconds=0"
    _, cases = checked(*arguments, cwd=tmp_path, status=1)
    assert {case["new"]["verdict"] for case in cases.values()} == {"ok"}
    assert cases["OtherRate/single"]["change"] == "changed"
    assert "the weights after step 1 differ" in cases["OtherRate/single"]["reference_change"]
    assert cases["OtherMetric/single"]["change"] == "changed"
    assert "the reported hits in epoch 1" in cases["OtherMetric/single"]["reference_change"]
    assert {case["right"] for case in cases.values()} == {None}
    assert "nothing decides which side is right" in cases["OtherRate/single"]["reference_change"]
    slow = cases["Slow/single"]
    assert (slow["change"], slow["speed"]["change"], slow["blocks"]) == ("same", "slower", True)
    assert slow["speed"]["pairs"] >= 2
    assert slow["new"]["timing"]["step_seconds"] > 0.1
    assert min(slow["new"]["timing"][name] for name in ("first_step_seconds", "peak_bytes", "examples_per_second")) > 0

    again = distbench("check", *arguments, "--format=json", "--timing-seconds=0", cwd=tmp_path, status=1)
    assert "The framework's output" not in again.stderr, "nothing was started"
    assert [case["speed"]["ratio"] for case in json.loads(again.stdout)["cases"]] == pytest.approx(
        [case["speed"]["ratio"] for case in cases.values()], rel=1e-5
    )


def test_a_check_is_not_reused_once_a_file_that_the_workload_read_has_changed(tmp_path):
    (tmp_path / "mine.py").write_text(READING_WORKLOAD)
    module = tmp_path / "elsewhere" / "settings.py"
    module.parent.mkdir()
    module.write_text("EXAMPLES = 64")
    py_compile.compile(module)  # so that only its bytecode is opened
    for status in (0, 2):
        report, _ = checked(SOUND, SOUND, "--workload=mine.py", cwd=tmp_path, status=status)
        assert report["notes"] == []
        module.write_text("EXAMPLES = 0")


def test_without_evidence_there_is_no_go(tmp_path):
    arguments = ["--workload", WORKLOADS / "failing.py", "--case", "WithoutData/single", "--case", "Typo*"]
    report, cases = checked(SOUND, SOUND, *arguments, cwd=tmp_path, status=2)
    assert report["decision"] == "undecided"
    assert report["doubts"] == [
        "no case matches 'Typo*'",
        "nothing was measured",
        "WithoutData/single trains on neither stack",
    ]
    assert cases["WithoutData/single"]["speed"] is None


def test_an_install_from_git_runs_the_built_in_suite_and_a_users_file(tmp_path):
    """It builds the wheel on the way, from what git holds."""
    source, environment, empty = tmp_path / "source", tmp_path / "environment", tmp_path / "empty"
    shutil.copytree(ROOT, source, ignore=lambda folder, names: [n for n in names if n[0] == "." and n != ".gitignore"])
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "test"]):
        subprocess.run(["git", *arguments], cwd=source, check=True)
    command("uv", "venv", "--python", sys.executable, environment, cwd=tmp_path)
    command("uv", "pip", "install", "--python", environment, f"git+{source.as_uri()}", cwd=tmp_path)
    shutil.rmtree(source)
    empty.mkdir()
    (tmp_path / "mine.py").write_text(OWN_WORKLOAD)

    def check(*arguments):
        program = Path(environment, "bin", "distbench")
        report = json.loads(
            command(program, "check", SOUND, "keras==3.10", *arguments, "--format=json", cwd=empty).stdout
        )
        return report["decision"], {case["case"]: case["new"]["verdict"] for case in report["cases"]}

    assert check("--case", "SmallCNN/mirrored-2") == ("go", {"SmallCNN/mirrored-2": "ok"})
    assert check("--workload", "../mine.py") == ("go", {"Mine/single": "ok", "Mine/mirrored-2": "ok"})
