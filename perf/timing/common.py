"""Helpers that the performance scripts share, to install stacks, run commands and report on targets."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from distbench.measure.server import StackServer, new_log
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import Installed, install


def installed(name: str) -> Installed:
    catalogue = Catalogue()
    stack = catalogue.find(name)
    return install(stack, catalogue.lock(stack))


def server(name: str) -> StackServer:
    return StackServer(installed(name), new_log())


def seconds(work: Callable[[], object]) -> float:
    """Calls `work`, and returns how long it took."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def distbench(*arguments: str, allowed_error: str | None = None) -> str:
    """Runs a distbench command outside any project, and returns its output.

    Any status but 0 or 1 ends the script, unless the command's messages contain `allowed_error`.
    """
    command = [sys.executable, "-m", "distbench", *arguments]
    done = subprocess.run(command, cwd=tempfile.gettempdir(), capture_output=True, text=True)
    if done.returncode not in (0, 1) and not (allowed_error and allowed_error in done.stderr):
        sys.exit(f"distbench {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check(*arguments: str) -> dict[str, Any]:
    """Runs `distbench check`, and returns the cases of its JSON report by name."""
    return {case["case"]: case for case in json.loads(distbench("check", *arguments, "--format=json"))["cases"]}


def target(text: str, met: object) -> bool:
    """Prints whether a target was met, and returns that."""
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)
    return bool(met)
