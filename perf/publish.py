"""Times `distbench publish` beside `asv publish` on the same generated results. Run nothing else meanwhile.

.venv/bin/python perf/publish.py
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from generated import generate

from distbench.asv.methods import UNITS

ROOT = Path(__file__).resolve().parents[1]

COMMANDS = {
    "distbench": ["distbench", "publish", "--no-asv"],
    "asv": ["asv", "publish"],
}
OVERVIEW = ("index.html", "data/overview.js", "data/summary.js")

_SAMPLE_SECONDS = 0.25


def run(arguments: list[str], folder: Path) -> tuple[float, int]:
    """Runs a Python module, and returns the seconds that it took and the peak memory of all its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        with contextlib.suppress(psutil.TimeoutExpired):
            if status := process.wait(_SAMPLE_SECONDS):
                raise SystemExit(f"{' '.join(arguments)} ended with status {status}")
            return time.perf_counter() - began, peak


def measure(folder: Path, stacks: int, options: argparse.Namespace) -> tuple[float, float]:
    """Generates a history and prints a row for each command. Returns the median seconds of distbench and of asv."""
    os.environ["DISTBENCH_CACHE"] = str(folder / "cache")
    generate(ROOT / "results", folder / "results", stacks, options.series // len(UNITS), distinct=options.distinct)
    shutil.copy(ROOT / "asv.conf.json", folder)
    os.sync()
    runs: dict[str, list[tuple[float, int]]] = {name: [] for name in COMMANDS}
    for _ in range(options.rounds):
        for made in ("public", ".asv"):
            shutil.rmtree(folder / made, ignore_errors=True)
        for name, arguments in COMMANDS.items():
            runs[name].append(run(arguments, folder))
    for name, results in runs.items():
        seconds = ", ".join(f"{seconds:.1f}" for seconds, _ in results)
        print(f"{stacks:5} stacks  {name:9}  {seconds} s  {max(peak for _, peak in results) / 1e6:.0f} MB", flush=True)
    size = sum((folder / "public" / name).stat().st_size for name in OVERVIEW)
    print(f"{stacks:5} stacks  the overview's page and data: {size / 1e6:.2f} MB")
    ours, theirs = (statistics.median(seconds for seconds, _ in results) for results in runs.values())
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", type=int, nargs="+", default=[100, 500, 1000])
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--distinct", action="store_true", help="no two stacks train bit for bit alike")
    options = parser.parse_args()
    previous = None
    for stacks in sorted(set(options.stacks)):
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = measure(Path(folder), stacks, options)
        growth = (
            f"; {1000 * (ours - previous[1]) / (stacks - previous[0]):.1f} ms for each further stack"
            if previous
            else ""
        )
        print(f"{stacks:5} stacks  distbench takes {ours / theirs:.2f} of asv's time{growth}", flush=True)
        previous = stacks, ours


if __name__ == "__main__":
    main()
