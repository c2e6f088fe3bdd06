"""What a quick check costs, counted in imports of TensorFlow."""

import statistics
import subprocess

from distbench.backends import DEFAULT_BACKEND

from .common import distbench, installed, seconds, target

OLD, NEW = "keras-3.15.1", "keras-3.16.0"
MOST_IMPORTS = 50


def run() -> list[bool]:
    python = installed(OLD).python
    installed(NEW)

    def imports() -> list[float]:
        command = [str(python), "-c", f"import {DEFAULT_BACKEND.name}"]
        return [seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(3)]

    reports, before = [], imports()
    first = seconds(lambda: reports.append(distbench("check", OLD, NEW, "--force")))
    again = seconds(lambda: distbench("check", OLD, NEW))
    helping = seconds(lambda: distbench("--help"))
    unit = statistics.median(before + imports())
    print(f"       one import: {unit:.1f} s. {' '.join(reports[0].partition(chr(10) * 2)[0].split())}")
    return [
        target(f"a quick check: {first:.0f} s, or {first / unit:.1f} imports", first <= MOST_IMPORTS * unit),
        target(f"the same again: {again:.1f} s, or {again / unit:.2f} imports", again < unit),
        target(f"--help: {helping:.1f} s, or {helping / unit:.2f} imports", helping < unit),
    ]
