"""`distbench doctor` on a real stack."""

import pytest
from helpers import SOUND, examined

from distbench.stacks.finder import Finder
from distbench.stacks.install import install

pytestmark = pytest.mark.slow


def test_a_sound_stack_passes(tmp_path):
    report, results = examined("--stack", SOUND, cwd=tmp_path, status=0)
    assert results.pop("NcclAllReduce") == "skipped"
    assert list(results.values()) == ["ok"] * 5
    assert report["works"] == 'tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])'
    assert (report["facts"]["TensorFlow"], report["facts"]["Keras"]) == ("2.18.0", "3.10.0")


@pytest.mark.usefixtures("no_backend_chosen")
def test_a_python_with_only_jax_is_tested_on_jax(tmp_path):
    finder = Finder()
    stack = finder.find("keras-3.16.0,jax")
    report, results = examined("--python", install(stack, finder.lock(stack)).python, cwd=tmp_path, status=0)
    assert results == {"CPU:0 alone": "ok", "CPU:1 alone": "ok", "the default": "ok"}
    assert report["works"].startswith("keras.distribution.DataParallel(")
    assert (report["backend"], report["facts"]["JAX"], report["facts"]["Keras"]) == ("jax", "0.5.3", "3.16.0")
