"""`distbench init`, which sets an existing project up, or else writes a starter project."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from distbench.core.errors import DistbenchError
from distbench.system.paths import PACKAGE

_WORKFLOW = ".github/workflows/distbench.yml"


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it. Default: here.")] = Path(),
) -> None:
    """Write the settings and the workflow for a project's training scripts, or a starter project if it has none."""
    from distbench.project.survey import training_scripts

    if scripts := training_scripts(folder.resolve()):
        _set_up_project(folder, scripts)
    else:
        _write_starter(folder)


def _set_up_project(folder: Path, scripts: list[str]) -> None:
    from distbench.project.settings import with_scripts
    from distbench.project.survey import pin_file
    from distbench.system.files import write_atomically

    pins, settings = pin_file(folder), folder / "pyproject.toml"
    # It is written in place, so that the file keeps its owner, its mode and any link to it.
    settings.write_bytes(with_scripts(settings, scripts))
    print(f"Wrote [tool.distbench] to {settings}, with the scripts {', '.join(scripts)}.")
    print("Add the arguments that each script needs there, and remove any that you do not want checked.")
    if pins and not (folder / _WORKFLOW).exists():
        workflow = (PACKAGE / "cli" / "gate.yml").read_text(encoding="utf-8")
        watched = ", ".join(dict.fromkeys([pins, "pyproject.toml"]))
        workflow = workflow.replace("requirements.txt, pyproject.toml", watched).replace(
            "file: requirements.txt", f"file: {pins}"
        )
        write_atomically(folder / _WORKFLOW, workflow)
        print(f"Wrote {folder / _WORKFLOW}, which checks pull requests that change {pins}. Fill in its `uses` line.")
    elif not pins:
        print("There is no lock file or requirements file, so no workflow was written.")
    _print_next_steps(folder, f"distbench check {pins or 'current'} latest")


def _write_starter(folder: Path) -> None:
    from distbench.asv.settings import SETTINGS
    from distbench.system.files import write_atomically

    files = {
        "benchmarks/__init__.py": "",
        "benchmarks/my_model.py": (PACKAGE / "cli" / "starter.py").read_text(encoding="utf-8"),
        "asv.conf.json": json.dumps(SETTINGS, indent=4) + "\n",
    }
    taken = [name for name in ("asv.conf.json", "asv.conf.jsonc", "benchmarks") if (folder / name).exists()]
    if taken:
        raise DistbenchError(f"{folder / taken[0]} exists, so nothing was written; name a new folder")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = ".asv/\npublic/\n__pycache__/\n"
    for name, text in files.items():
        write_atomically(folder / name, text)
    print(f"Wrote {', '.join(files)}. Put your model into benchmarks/my_model.py.")
    _print_next_steps(
        folder,
        "distbench check keras==3.10.0 keras==3.16.0",
        "asv machine --yes && asv run keras-3.9.2..keras-3.10.0 && distbench show",
    )


def _print_next_steps(folder: Path, *commands: str) -> None:
    print("Then run:\n")
    if folder != Path():
        print(f"  cd {shlex.quote(str(folder.resolve()))}")
    for command in commands:
        print(f"  {command}")
