"""Builds asv's standard site from the same results folder."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from distbench.asv.files import BENCHMARKS_FILE, MACHINE_FILE, read_asv
from distbench.asv.settings import SETTINGS
from distbench.core.errors import DistbenchError, RecordError
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.git import Repository


def publish_asv(results: Path, settings: dict[str, Any], folder: Path, problems: list[str]) -> bool:
    """Builds asv's site in `folder`, which asv empties first, and returns whether there was anything to publish.

    `settings` are the project's asv settings, if it has any. Unreadable files are left out and reported in `problems`.
    """
    with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
        view = Path(temporary, "results")
        _link_readable(results, view, problems)
        if has_results := (view / BENCHMARKS_FILE).is_file() and any(view.glob(f"*/{MACHINE_FILE}")):
            _publish(view, settings, folder)
    return has_results


def _link_readable(results: Path, view: Path, problems: list[str]) -> None:
    """Fills `view` with links to the asv files that can be read, and reports the others.

    asv itself would stop at some damaged files, and silently skip others.
    """
    for path in [*results.glob(BENCHMARKS_FILE), *sorted(results.glob("*/*.json"))]:
        try:
            read_asv(path)
        except RecordError as error:
            problems.append(str(error))
        else:
            link = view / path.relative_to(results)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())


def _publish(results: Path, settings: dict[str, Any], folder: Path) -> None:
    """Runs `asv publish` with a temporary asv.conf.json, which is written beside `results`."""
    overrides: dict[str, Any] = {"results_dir": str(results), "html_dir": str(folder.resolve())}
    if (location := settings.get("repo", SETTINGS["repo"])) != SETTINGS["repo"]:
        overrides["repo"] = str(Repository(location, fetch=False).folder)
    else:
        measured = (each.track for each in Catalogue().all() if each.track and (each.jax or not each.is_released))
        overrides["branches"] = list(dict.fromkeys([*(SETTINGS | settings)["branches"], *measured]))
    (results.parent / "asv.conf.json").write_text(
        json.dumps(SETTINGS | settings | overrides | {"plugins": SETTINGS["plugins"]})
    )
    command = [sys.executable, "-m", "asv", "publish", "--no-pull"]
    process = subprocess.run(command, cwd=results.parent, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if process.returncode:
        last_line = (process.stdout + process.stderr).strip().rpartition("\n")[2]
        raise DistbenchError(
            f"asv could not build its site: {last_line}. With --no-asv, the rest is published without it"
        )
