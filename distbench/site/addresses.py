"""The address of each page, relative to the site's root.

An address depends only on the page's subject, so links keep working from one publish to the next.
"""

import functools
import re
from urllib.parse import quote, urlencode

from distbench.core.stack_names import JAX, KERAS, TENSORFLOW, TF_KERAS, track_of
from distbench.system.digests import names_digest

_REPOSITORIES = {
    KERAS: "keras-team/keras",
    TF_KERAS: "keras-team/tf-keras",
    TENSORFLOW: "tensorflow/tensorflow",
    JAX: "jax-ml/jax",
}


@functools.cache
def slug(*names: str) -> str:
    """Joins names into one that is safe in a path and in a URL.

    It ends in a hash, which keeps names apart that differ only in letter case or in special characters.
    """
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(names))[:80].strip("-.")
    return f"{readable}-{names_digest(*names)}".lstrip("-")


def case_page(case: str) -> str:
    return f"case/{slug(case)}.html"


def case_view(case: str, machine: str | None, stack: str) -> str:
    """The address of a case's page with one stack selected, and with the results of one machine or of all."""
    only = {"machine": machine} if machine else {}
    return f"{case_page(case)}?{urlencode({**only, 'track': track_of(stack), 'stack': stack})}"


def fault_page(fault_id: str) -> str:
    return f"fault/{fault_id}.html"


def stack_page(machine: str | None, stack: str) -> str:
    """The address of a stack's page. One with a machine leads to the same page, narrowed to that machine."""
    return f"stack/{slug(stack, machine) if machine else slug(stack)}.html"


def stack_details(machine: str, stack: str) -> str:
    """The address of the data file with the findings, loss curves and tracebacks of a stack's cases."""
    return f"stack/{slug(stack, machine)}.js"


def upstream_release(package: str, version: str) -> str:
    """The GitHub page of a release. Upstream writes a release candidate's tag with a dash, as in v2.19.0-rc0."""
    tag = re.sub(r"(?<=\d)(?=rc\d)", "-", version)
    prefix = "jax-v" if package == JAX else "v"
    return f"https://github.com/{_REPOSITORIES[package]}/releases/tag/{prefix}{quote(tag, safe='')}"


def upstream_repository(stack: str) -> str | None:
    """Keras's repository, if the stack is a commit on its main line. Any other branch may exist only in a fork."""
    return f"https://github.com/{_REPOSITORIES[KERAS]}" if stack.startswith(f"{KERAS}@master-") else None
