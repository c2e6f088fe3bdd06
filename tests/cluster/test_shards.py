"""Shards that were measured apart, merged into one history."""

import json

import pytest
from helpers import SOUND, WORKLOADS, distbench, shown

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_merged_shards_are_one_history_for_asv_too(tmp_path):
    for number in (1, 2):
        shard = f"--shard={number}/2", f"--results=parts/{number}", f"--machine=runner-{number}"
        distbench("run", SOUND, f"--workload={WORKLOADS / 'small.py'}", *shard, "--no-timing", cwd=tmp_path)
    distbench("merge", "parts", "--machine=ci", cwd=tmp_path)
    assert [row["verdict"] for row in shown(tmp_path).values()] == ["ok", "ok"]
    [path] = tmp_path.glob("results/ci/*-*.json")
    merged = json.loads(path.read_text())
    assert merged["results"]["small.Small.track_severity"][0] == [1, 1]
    assert merged["params"]["machine"] == "ci"
    assert not list(tmp_path.rglob("*.superseded"))
    assert distbench("publish", cwd=tmp_path).stderr == ""
    assert list(tmp_path.glob("public/asv/graphs/**/machine-ci/**/small.Small.track_severity.json"))
