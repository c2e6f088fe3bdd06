"""Measures how time, memory and record size grow with ten times the model or data. Run nothing else meanwhile.

.venv/bin/python perf/scale.py
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import psutil
from timing.common import installed, target

STACK = "keras-3.10.0"

# The target is that ten times the size costs about ten times the time and memory, and hardly enlarges the records.
MOST_RATIO = 12
MOST_RECORD_GROWTH = 1.2

_WORKLOAD = """
import keras
import numpy as np
from distbench import Workload
from distbench.datasets import fashion_mnist

class Sized(Workload):
    def model(self):
        layers = [keras.layers.Flatten(), keras.layers.Dense({width}, "relu"), keras.layers.Dense(10, "softmax")]
        model = keras.Sequential([keras.Input((28, 28)), *layers])
        model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    def data(self):
        return tuple(np.concatenate([each] * {copies}) for each in fashion_mnist("train"))
"""


def cost(model: int, data: int) -> tuple[float, int, int]:
    """Runs a workload whose model and data are scaled by these factors.

    Returns the seconds that it took, the peak memory of all its processes together, and the bytes of its records.
    """
    with tempfile.TemporaryDirectory(prefix="distbench-") as name:
        Path(name, "sized.py").write_text(_WORKLOAD.format(width=256 * model, copies=data))
        began, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "distbench", "run", STACK, "--workload=sized.py"], cwd=name)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):  # PSS, because forked processes share most of their pages
                peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(True)]))
            time.sleep(0.5)
        if process.returncode:
            sys.exit(process.returncode)
        return (
            time.perf_counter() - began,
            peak,
            sum(each.stat().st_size for each in Path(name).glob("*/*/records/*/*")),
        )


def main() -> None:
    installed(STACK)
    usual, met = cost(1, 1), []
    print(f"usual: {usual[0]:.0f} s, {usual[1] / 1e6:.0f} MB, records of {usual[2] / 1e3:.0f} kB")
    for name, sizes in {"model": (10, 1), "data": (1, 10), "both": (10, 10)}.items():
        seconds, memory, size = (large / small for large, small in zip(cost(*sizes), usual, strict=True))
        text = f"{name} x 10: time {seconds:.1f}x, memory {memory:.1f}x, records {size:.2f}x"
        met.append(target(text, max(seconds, memory) <= MOST_RATIO and size <= MOST_RECORD_GROWTH))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
