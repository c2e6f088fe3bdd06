"""The address of each page, relative to the site's root.

An address depends only on the page's subject, so links keep working from one publish to the next.
"""

import functools
import hashlib
import re
from urllib.parse import quote, urlencode

from distbench.core.stack_names import KERAS, TENSORFLOW, TF_KERAS, track_of

_REPOSITORIES = {KERAS: "keras-team/keras", TF_KERAS: "keras-team/tf-keras", TENSORFLOW: "tensorflow/tensorflow"}


@functools.cache
def slug(*names: str) -> str:
    """Joins names into one that is safe in a path and in a URL.

    It ends in a hash, which keeps names apart that differ only in letter case or in special characters.
    """
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(names))[:80].strip("-.")
    return f"{readable}-{hashlib.sha256(repr(tuple(map(str, names))).encode()).hexdigest()[:8]}".lstrip("-")


def case_page(case: str) -> str:
    return f"case/{slug(case)}.html"


def case_view(case: str, machine: str, stack: str) -> str:
    """The address of a case's page with one machine and stack selected."""
    return f"{case_page(case)}?{urlencode({'machine': machine, 'track': track_of(stack), 'stack': stack})}"


def stack_page(machine: str, stack: str) -> str:
    return f"stack/{slug(stack, machine)}.html"


def stack_details(machine: str, stack: str) -> str:
    """The address of the data file with the findings, loss curves and tracebacks of a stack's cases."""
    return f"stack/{slug(stack, machine)}.js"


def upstream_release(package: str, version: str) -> str:
    """The GitHub page of a release. Upstream writes a release candidate's tag with a dash, as in v2.19.0-rc0."""
    tag = re.sub(r"(?<=\d)(?=rc\d)", "-", version)
    return f"https://github.com/{_REPOSITORIES[package]}/releases/tag/v{quote(tag, safe='')}"
