"""Stock asv's own site, built from the same results folder."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from distbench.errors import DistbenchError
from distbench.stacks.asv_settings import SETTINGS
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.git import Repository


def has_asv_results(results: Path) -> bool:
    return (results / "benchmarks.json").is_file() and any(results.glob("*/machine.json"))


def publish_asv(results: Path, settings: dict[str, Any], folder: Path) -> None:
    """`settings` are the project's own, if it has any. asv wipes `folder`."""
    places: dict[str, Any] = {"results_dir": str(results.resolve()), "html_dir": str(folder.resolve())}
    if (location := settings.get("repo", SETTINGS["repo"])) != SETTINGS["repo"]:
        places["repo"] = str(Repository(location, fetch=False).folder)
    else:
        measured = (each.track for each in Catalogue().all() if each.track and not each.is_released)
        places["branches"] = list(dict.fromkeys([*(SETTINGS | settings)["branches"], *measured]))
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        conf = Path(temporary, "asv.conf.json")
        conf.write_text(json.dumps(SETTINGS | settings | places | {"plugins": SETTINGS["plugins"]}))
        command = [sys.executable, "-m", "asv", "publish", "--no-pull"]
        done = subprocess.run(command, cwd=temporary, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        said = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise DistbenchError(f"asv could not build its site: {said}. With --no-asv, the rest is published without it")
