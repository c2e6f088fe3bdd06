"""Runs uv against the user's index, with its downloads inside distbench's cache."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from distbench.core.errors import StackError
from distbench.stacks.index import configured_index, hide_credentials, pip_setting
from distbench.system.cache import cache_dir

# GitHub's tokens, and the files through which a step can steer the later ones that hold them.
_SECRETS = re.compile(r"(GITHUB|GH|ACTIONS|INPUT)_.*TOKEN.*|GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)")


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """For a build or a training, which run the code under test."""
    return {name: value for name, value in environment.items() if not _SECRETS.fullmatch(name)}


def run_uv(arguments: list[str | Path], *, folder: Path, failure: str, holding: tuple[int, ...] = ()) -> None:
    """`folder` is the working folder, so that the settings of the user's own project do not change a stack.

    `holding` are locks that must last as long as uv does.
    """
    environment = without_secrets(os.environ)
    # Stacks are hard links into uv's cache, so `distbench clean` frees nothing unless it owns that too.
    environment.setdefault("UV_CACHE_DIR", str(cache_dir() / "uv"))
    if index := configured_index():
        environment.pop("UV_INDEX_URL", None)
        environment["UV_DEFAULT_INDEX"] = index
    if certificates := pip_setting("cert"):
        environment.setdefault("SSL_CERT_FILE", certificates)
    command = [find_uv_bin(), "--quiet", "--color=never", "--no-python-downloads", *arguments]
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, pass_fds=holding
    )
    if done.returncode:
        said = hide_credentials(done.stderr.strip()) or f"it ended with status {done.returncode}"
        raise StackError(f"{failure}. uv says:\n{said}")
