"""Times a quick check. The unit is the time of one import of TensorFlow, so the targets hold on any machine."""

import statistics
import subprocess

from distbench.backends import DEFAULT_BACKEND

from .common import distbench, installed, seconds, target

OLD, NEW = "keras-3.15.1", "keras-3.16.0"
MOST_IMPORTS = 50


def run() -> list[bool]:
    python = installed(OLD).python
    installed(NEW)

    def time_imports() -> list[float]:
        command = [str(python), "-c", f"import {DEFAULT_BACKEND.name}"]
        return [seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(3)]

    reports, before = [], time_imports()
    first = seconds(lambda: reports.append(distbench("check", OLD, NEW, "--force")))
    again = seconds(lambda: distbench("check", OLD, NEW))
    help_seconds = seconds(lambda: distbench("--help"))
    import_seconds = statistics.median(before + time_imports())
    print(f"       one import: {import_seconds:.1f} s. {' '.join(reports[0].partition(chr(10) * 2)[0].split())}")
    return [
        target(
            f"a quick check: {first:.0f} s, or {first / import_seconds:.1f} imports",
            first <= MOST_IMPORTS * import_seconds,
        ),
        target(f"the same again: {again:.1f} s, or {again / import_seconds:.2f} imports", again < import_seconds),
        target(
            f"--help: {help_seconds:.1f} s, or {help_seconds / import_seconds:.2f} imports",
            help_seconds < import_seconds,
        ),
    ]
