"""Checks that a slowdown and a faster-but-wrong result in real Keras releases are both detected.

Each is measured afresh, and is also looked for on the site that is built from the committed results.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

from .common import check, distbench, target

RESULTS = Path(__file__).resolve().parents[2] / "results"


def run() -> list[bool]:
    [slower] = check("keras-3.15.1", "keras-3.16.0", "--case=DenseAdam/mirrored-2", "--force").values()
    [wrong] = check("keras-3.10.0", "keras-3.4.1", "--case=DenseSGD/mirrored-8", "--force").values()
    with tempfile.TemporaryDirectory(prefix="distbench-") as folder:
        distbench("publish", f"--results={RESULTS}", f"--output={folder}/site", "--no-asv")
        overview = " ".join(re.sub(r"<[^>]*>", "", Path(folder, "site", "index.html").read_text()).split())
    shown = [
        re.search(r"/mirrored-2: [\d.]+x slower than keras-3\.15\.1", overview),
        re.search(r"/mirrored-8 ran [\d.]+x faster on keras-3\.4\.1 than on keras-3\.10\.0 confirmed", overview),
    ]
    return [
        target(f"3.15.1 to 3.16.0, {_speed(slower)}", slower["speed"]["change"] == "slower"),
        target(f"3.10.0 to 3.4.1, {_speed(wrong)}, {wrong['new']['verdict']}", wrong["faster_than"] == "keras-3.10.0"),
        target(f"the overview says: {'; '.join(each[0] for each in shown if each)}", all(shown)),
    ]


def _speed(case: dict[str, Any]) -> str:
    return "{case}: step time {ratio:.2f}x ({low:.2f} to {high:.2f}), {change}".format(**case | case["speed"])
