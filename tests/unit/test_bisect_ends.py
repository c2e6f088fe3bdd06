"""The two ends that `distbench bisect` accepts."""

from helpers import distbench


def test_ends_on_two_backends_are_refused_before_anything_is_measured(tmp_path):
    done = distbench("bisect", "keras==3.9.2", "keras==3.10.0,jax", "--case=DenseAdam", cwd=tmp_path, status=2)
    assert "keras-3.9.2 runs on TensorFlow and keras-3.10.0,jax runs on JAX" in done.stderr
    assert not (tmp_path / "results").exists()
