"""`distbench doctor` on a real stack."""

import pytest
from helpers import SOUND, examined

pytestmark = pytest.mark.slow


def test_a_sound_stack_passes(tmp_path):
    report, results = examined("--stack", SOUND, cwd=tmp_path, status=0)
    assert results.pop("NcclAllReduce") == "skipped"
    assert list(results.values()) == ["ok"] * 5
    assert report["works"] == 'tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])'
    assert (report["facts"]["TensorFlow"], report["facts"]["Keras"]) == ("2.18.0", "3.10.0")
