"""One results folder holds both backends, for asv as for distbench."""

import json

from helpers import ROOT, SOUND, command, distbench, shown

WORKLOAD = """
import keras, numpy as np
from distbench import Workload

class Tiny(Workload):
    strategies = []
    batch_size = 8

    def model(self):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def data(self):
        return np.ones((32, 4), "float32"), np.ones((32, 1), "float32")
"""


def test_asv_keeps_and_shows_the_results_of_both_backends(tmp_path, write):
    write({"asv.conf.json": (ROOT / "asv.conf.json").read_text()})
    write({"benchmarks/__init__.py": "", "benchmarks/tiny.py": WORKLOAD})
    home = {"HOME": str(tmp_path)}
    command("asv", "machine", "--yes", cwd=tmp_path, **home)
    distbench("run", SOUND, "--no-timing", cwd=tmp_path, **home)
    command("asv", "run", f"{SOUND}^!", "--bench=severity", cwd=tmp_path, KERAS_BACKEND="jax", **home)
    assert shown(tmp_path).keys() == {("Tiny/single", SOUND), ("Tiny/single", f"{SOUND},jax")}
    again = distbench("run", f"{SOUND},jax", "--no-timing", cwd=tmp_path, **home)
    assert "1 already measured, 0 to go" in again.stderr
    command("asv", "publish", cwd=tmp_path, **home)
    for branch in ("keras", "keras,jax"):
        [graph] = (tmp_path / ".asv/html/graphs").glob(f"**/branch-{branch}/**/tiny.Tiny.track_severity.json")
        assert [values for _, values in json.loads(graph.read_text())] == [[1]]
