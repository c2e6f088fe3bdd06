"""A move from TensorFlow to JAX, with both real frameworks."""

import pytest
from helpers import SOUND, WORKLOADS, checked

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_move_to_jax_ends_a_fault_changes_no_result_and_is_timed(tmp_path):
    move = SOUND, f"{SOUND},jax", f"--workload={WORKLOADS / 'moving.py'}", "--trigger-seconds=0"
    report, cases = checked(*move, "--case=*/mirrored-2", "--case=*/central-storage-2", cwd=tmp_path, status=2)
    assert report["backends"] == {"old": "tensorflow", "new": "jax"}
    assert report["doubts"] == ["Portable/central-storage-2 is newly skipped"]
    case = cases["Portable/mirrored-2"]
    assert (case["old"]["verdict"], case["new"]["verdict"], case["reference_change"]) == ("drifted", "ok", None)
    assert case["speed"]["pairs"] >= 2
    assert min(case[side]["timing"]["compile_seconds"] for side in ("old", "new")) > 0
