"""`distbench explore` on a real fault, and the scripts for pairs, parts and lost state."""

import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from helpers import SOUND_JAX, WORKLOADS
from typer.testing import CliRunner

from distbench.cli.main import app
from distbench.core.findings import Finding, Kind
from distbench.diagnose.explore.drawing import Candidate
from distbench.diagnose.repro.script import render, reserved_names
from distbench.diagnose.repro.slicing import slice_workload
from distbench.diagnose.repro.trying import try_script
from distbench.stacks.finder import Finder
from distbench.stacks.install import install

pytestmark = pytest.mark.slow


def test_hubers_lost_delta_is_found_shrunk_and_given_a_script_and_ctrl_c_keeps_it(tmp_path, monkeypatch):
    def draw(features, seed, number):
        if number > 1:
            raise KeyboardInterrupt
        huber, reload = (next(each for each in features if each.name == name) for name in ("Huber", "+reload"))
        return Candidate((huber,), (), ((reload,),), ())

    monkeypatch.setattr("distbench.diagnose.explore.explorer.draw", draw)
    monkeypatch.setattr("distbench.store.shipped.shipped_summary", lambda: mock.Mock(faults=[]))
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, ["explore", SOUND_JAX, "--output=out", "--format=json"])
    assert done.exit_code == 1, done.output
    report = json.loads(done.stdout)
    assert report == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert report["interrupted"]
    assert report["features"] > 150
    [found] = report["failures"]
    assert (found["status"], found["features"], found["strategy"]) == ("new", ["Huber"], "single+reload")
    assert "keras.losses.Huber(delta=" in Path(found["file"]).read_text()
    assert found["script_shows_fault"]
    assert {each.name for each in Path(found["repro"]).iterdir()} == {"repro.py", "requirements.txt", "report.md"}


@pytest.mark.parametrize(
    ("case", "kind", "expected"),
    [
        ("Forgetful/single+reload", Kind.STATE_LOST, "Shifted(shift) is [0.5]"),
        ("Pairs/single", Kind.NOT_EQUAL, "wrong: the sum is 1.1"),
    ],
)
def test_a_script_names_what_is_lost_or_unequal(record, tmp_path, case, kind, expected):
    workload, strategy = case.split("/")
    finder = Finder()
    stack = install(finder.find(SOUND_JAX), finder.lock(finder.find(SOUND_JAX)))
    info = replace(record.stack, name=SOUND_JAX, tensorflow="", jax="0.5.3", packages=stack.packages())
    record = replace(record, strategy=strategy, stack=info, parts=("right", "wrong"))
    finding = Finding(kind, "", figures=frozenset(["right: the sum", "wrong: the sum"]))
    code = slice_workload(WORKLOADS / "scripted_laws.py", workload, reserved_names(stack.backend))
    (tmp_path / "repro.py").write_text(render(record, finding, code, real_data=False))
    tried = try_script(tmp_path / "repro.py", stack, tmp_path / "log")
    assert tried.shows_fault, (tmp_path / "log").read_text()
    assert expected in tried.output
