"""Kills an install, a run and a publish at random moments, and checks after each that nothing finished is lost.

.venv/bin/python perf/kills.py
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from timing.common import installed

from distbench.asv.files import read_asv
from distbench.core.schema import Record
from distbench.judge.verdict import judge
from distbench.store.store import Store
from distbench.system.cache import cache_dir

STACKS = "keras-3.10.0", "keras-3.11.0"
_RUN = ["run", "..".join(STACKS), "--machine=kills", "--timing-seconds=0"]
_STORED_LINE = re.compile(r"^\[\d+/\d+\] (\S+) (\S+): ", re.MULTILINE)


class KillTest:
    """Starts and kills distbench commands in `folder`, and checks the results folder after each.

    It uses a cache of its own, in which the first stack is already installed and the second is not.
    """

    def __init__(self, folder: Path, cases: list[str], seed: int) -> None:
        self._folder, self._random = folder, random.Random(seed)
        self._run = [*_RUN, *(f"--case={case}" for case in cases)]
        self._stacks = folder / "cache" / "stacks"
        self._stacks.mkdir(parents=True)
        first = installed(STACKS[0]).folder
        (self._stacks / first.name).symlink_to(first)
        self._environment = {
            "UV_CACHE_DIR": str(cache_dir() / "uv"),
            **os.environ,
            "DISTBENCH_CACHE": str(folder / "cache"),
        }
        self._finished: dict[tuple[str, str], Record] = {}
        self.kills: Counter[str] = Counter()
        self.checked = 0

    def kill_install(self) -> None:
        """Kills a command while it installs the second stack, after removing any finished installation of it."""
        for each in self._stacks.glob(f"{STACKS[1]}-*/"):
            if (each / "distbench-lock.txt").exists():
                shutil.rmtree(each)
        arguments = ["check", STACKS[1], STACKS[1], "--case=none"]
        self._kill("install", arguments, after="installing", within=3)

    def kill_run(self, within: float, *, after: str = "") -> None:
        """Kills `distbench run` at most `within` seconds after it has printed `after`."""
        if not self._kill("run", self._run, after, within):  # the run ended first, so let the next start afresh
            self.finish()
            shutil.rmtree(self._folder / "results")
            self._finished.clear()

    def kill_publish(self) -> None:
        """Kills a publish that replaces a complete site, and checks that the overview page is still whole."""
        page = self._folder / "public" / "index.html"
        began = time.monotonic()
        self._run_to_end("publish")
        self._kill("publish", ["publish"], "", time.monotonic() - began)
        if not page.read_text().rstrip().endswith("</html>"):
            raise AssertionError("the site is broken")

    def finish(self) -> int:
        """Resumes the run until it ends, checks the results, and returns the number of records."""
        self._run_to_end(*self._run)
        self._check("")
        if not all(record.timing for record in self._finished.values()):
            raise AssertionError("a record was never timed")
        return len(self._finished)

    def _start(self, arguments: list[str]) -> psutil.Popen:
        with (self._folder / "said").open("w") as output:
            command = [sys.executable, "-m", "distbench", *arguments]
            return psutil.Popen(command, cwd=self._folder, env=self._environment, stdout=output, stderr=output)

    def _output(self) -> str:
        return (self._folder / "said").read_text()

    def _run_to_end(self, *arguments: str) -> None:
        if self._start(list(arguments)).wait():
            raise AssertionError(self._output())

    def _kill(self, kind: str, arguments: list[str], after: str, within: float) -> bool:
        """Starts a command, and kills it at most `within` seconds after it has printed `after`.

        Half of the time its child processes are killed too. Returns False if the command ended before the kill.
        """
        process = self._start(arguments)
        while after not in self._output() and process.poll() is None:
            time.sleep(0.02)
        with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            if process.wait(self._random.uniform(0, within)) and kind != "install":
                raise AssertionError(self._output())
            self._check(self._output())
            return False
        victims = [process, *process.children(recursive=True)] if self._random.random() < 0.5 else [process]
        self._random.shuffle(victims)
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        process.wait()
        self.kills[kind] += 1
        self._check(self._output())
        return True

    def _check(self, output: str) -> None:
        """Asserts that all files are readable, no finished record was lost or measured again, and all cases are ok."""
        store = Store(self._folder / "results", "kills")
        stored = {(record.stack.name, record.case): record for record in store.all()}
        list(store.pairings())
        for path in (self._folder / "results").rglob("*.json"):
            read_asv(path)
        problems = [
            *store.problems,
            *(f"{key} was reported, and is not there" for key in _STORED_LINE.findall(output) if key not in stored),
        ]
        for key, old in self._finished.items():
            new = stored.get(key)
            if not new or (new.measured_at, new.exact, new.timing if old.timing else None) != (
                old.measured_at,
                old.exact,
                old.timing,
            ):
                problems.append(f"{key} is lost or was measured again")
        problems += [f"{key} is {judge(each).verdict}" for key, each in stored.items() if judge(each).verdict != "ok"]
        if problems:
            raise AssertionError("\n".join(problems))
        self.checked += len(self._finished)
        self._finished = stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--within", type=float, default=25, help="the most seconds that a run gets")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="distbench-") as folder:
        trial = KillTest(Path(folder), ["Schedule", "WeightPenalty", "Dropout", "Predict"], options.seed)
        while trial.kills["install"] < options.kills // 5:
            trial.kill_install()
        while trial.kills.total() < options.kills - options.kills // 5:
            trial.kill_run(options.within)
        count = trial.finish()
        while trial.kills.total() < options.kills:
            trial.kill_publish()
        trial.finish()
    print(f"kills: {dict(trial.kills)}. {trial.checked} looks at finished records found none lost; all {count} are ok")


if __name__ == "__main__":
    main()
