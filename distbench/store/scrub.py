"""Takes local paths out of a failure, since records are published."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from distbench.core.failures import Failure, FailureKind

MAX_DETAIL = 8000
MAX_STACKS = 200_000  # of a hang: the thread that matters may be any worker's

# TensorFlow's device names (/job:localhost/replica:0, /CPU:0) have colons, and variable paths no leading /.
_FOLDERS = re.compile(r"""(?:(?<![\w./<>:-])|(?<=file://)|(?<=:)(?!//))(?:/[^\s/:'"]+)+/""")
_QUOTED_FILE = re.compile(r'(?<=File ")/[^"\n]*/')
_PACKAGES = re.compile(r"""(?<=File ")/[^"\n]*/site-packages/|/[^\s:'"]*/site-packages/""")
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def scrub_text(text: str, folders: Iterable[Path]) -> str:
    """Paths in packages keep their place in the package, and any other only its last part.

    `folders` are the known ones, which may have spaces in them or stand alone.
    """
    text = _PACKAGES.sub("", _CONTROLS.sub("", text))
    for folder in sorted({str(each) for each in folders} - {"/"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){re.escape(folder)}(?:(/)|(?![\w.-]))", lambda match: "" if match[1] else ".", text)
    return _FOLDERS.sub("", _QUOTED_FILE.sub("", text))


def scrub(failure: Failure, folders: list[Path]) -> Failure:
    detail = scrub_text(failure.detail, folders)
    limit = MAX_STACKS if failure.kind == FailureKind.HUNG else MAX_DETAIL
    if len(detail) > limit:
        detail = f"{detail[: limit // 2]}\n...\n{detail[-limit // 2 :]}"
    return replace(failure, reason=scrub_text(failure.reason, folders), detail=detail)
