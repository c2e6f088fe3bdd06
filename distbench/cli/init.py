"""`distbench init`, which writes a starter project."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from distbench.core.errors import DistbenchError
from distbench.system.paths import PACKAGE


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it. Default: here.")] = Path(),
) -> None:
    """Write a starter project: a workload to edit, and the settings with which stock asv runs it."""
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
    print(f"Wrote {', '.join(files)}. Put your model into benchmarks/my_model.py, then:\n")
    if folder != Path():
        print(f"  cd {shlex.quote(str(folder.resolve()))}")
    print("  distbench check keras==3.10.0 keras==3.16.0")
    print("  asv machine --yes && asv run keras-3.9.2..keras-3.10.0 && distbench show")
