"""Counts the alarms in twenty checks of a healthy script between two copies of one stack. Exits 1 on any.

The copies differ only in their version of a package that takes no part in training. A check of one stack against
itself would time nothing, and compare no results between stacks.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent / "pipelines" / "train.py"
INPUTS = ("arrays", "augmented", "records", "workers", "generator")
CHECKS = 20
COPY = "tensorflow==2.18.0\nkeras==3.16.0\ncertifi==2024.2.2\n"


def alarms_of(number: int, folder: Path) -> list[str]:
    """The first check of each kind of input trains on two replicas too."""
    script = f"{SCRIPT} {INPUTS[number % len(INPUTS)]} --seed {number}"
    options = ["--format=json", "--timing-seconds=0", *(["--strategy=single"] if number >= len(INPUTS) else [])]
    command = [sys.executable, "-m", "distbench", "check", "keras==3.16.0", "copy.txt", f"--script={script}", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        return [done.stderr]
    report = json.loads(done.stdout)
    assert report["old"] != report["new"]
    return [
        f"{case['case']}: {case['blocked_by']} {case['old']['cause']} {case['new']['cause']} {case['reference_change']}"
        for case in report["cases"]
        if case["blocks"] or case["old"]["findings"] or case["new"]["findings"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, default=range(CHECKS), help="only these checks, from 0 to 19")
    flagged = 0
    with tempfile.TemporaryDirectory(prefix="distbench-") as folder:
        Path(folder, "copy.txt").write_text(COPY)
        for number in parser.parse_args().numbers:
            alarms = alarms_of(number, Path(folder))
            flagged += bool(alarms)
            print(f"{number:>2} {INPUTS[number % len(INPUTS)]:<10}", "; ".join(alarms) or "no alarm", flush=True)
    sys.exit(bool(flagged))


if __name__ == "__main__":
    main()
