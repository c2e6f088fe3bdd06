"""Checks that a commit which drops the gradient all-reduce is found by bisect and shown as faster but wrong.

It takes timings, so run nothing else on the machine meanwhile.
"""

import html
import json
import re
import sys
import tempfile
from pathlib import Path

import scratch_history
from timing.common import distbench, target

CASE = "DenseSGD/mirrored-8"


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        folder = Path(temporary)
        culprit = scratch_history.make(folder / "keras")[scratch_history.CULPRIT]
        results, ends = f"--results={folder}/results", (f"keras=={scratch_history.RELEASE}", f"{folder}/keras@scratch")
        found = json.loads(distbench("bisect", *ends, f"--case={CASE}", results, "--format=json"))
        distbench("publish", results, f"--output={folder}/site", "--no-asv")
        page = (folder / "site" / "index.html").read_text()
    section = page.partition('id="faster-but-wrong"')[2].partition("</section>")[0]
    text = html.unescape(" ".join(re.sub(r"<[^>]*>", "", section).split()))
    brought = f"Brought by {culprit[:10]} {re.escape(scratch_history.CULPRIT)}"
    shown = re.search(rf"{CASE} ran [\d.]+x faster on \S+g{culprit[:10]} than on \S+ confirmed.*?{brought}", text)
    met = [
        target(f"bisect names {found['first_bad']}", found["first_bad"] == culprit),
        target(f"the overview says: {shown[0] if shown else text}", shown),
    ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
