"""Looks through an existing project for its training scripts, and for the file that pins its packages."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from distbench.core.errors import DistbenchError
from distbench.project import notebooks
from distbench.project.fit_calls import fit_may_follow, names_leading_to_fit
from distbench.project.imports import imported_modules
from distbench.project.sources import import_root, local_modules

# A lock file comes before the looser file that it is made from.
_PIN_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.lock", "requirements.txt"),
    *("environment.yml", "environment.yaml", "Pipfile", "pyproject.toml", "setup.cfg"),
)
_SKIPPED_FOLDERS = ("tests", "test", "node_modules", "site-packages", "build", "dist", "__pycache__")
_KERAS_PACKAGES = frozenset(["keras", "tensorflow", "tf_keras"])
_DEEPEST = 5


def pin_file(folder: Path) -> str | None:
    return next((name for name in _PIN_FILES if (folder / name).is_file()), None)


def training_scripts(folder: Path) -> list[str]:
    """The commands that run each script which may call Keras's fit(). Those called `train` come first."""
    files = sorted(
        filter(_trains, _code_files(folder)), key=lambda each: ("train" not in each.stem, len(each.parts), each)
    )
    return [_command(each, folder) for each in files]


def _code_files(top: Path) -> Iterator[Path]:
    for name, folders, files in os.walk(top):
        folder = Path(name)
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        is_last = is_environment or len(folder.relative_to(top).parts) >= _DEEPEST
        folders[:] = [each for each in folders if not (is_last or each.startswith(".") or each in _SKIPPED_FOLDERS)]
        yield from (
            folder / each for each in files if each.endswith((".py", notebooks.SUFFIX)) and not each.startswith("test_")
        )


def _trains(file: Path) -> bool:
    with contextlib.suppress(DistbenchError):  # a file that does not parse is no script
        trees = [tree for tree, _ in local_modules(file)]
        if file.name != "__init__.py" and fit_may_follow(trees[0], (0, 0), names_leading_to_fit(trees)):
            return any(each.partition(".")[0] in _KERAS_PACKAGES for each in imported_modules([file]))
    return False


def _command(file: Path, folder: Path) -> str:
    root = import_root(file)
    if file.suffix == notebooks.SUFFIX or root == file.parent or root not in (folder, folder / "src"):
        return shlex.quote(str(file.relative_to(folder)))
    return f"-m {'.'.join(file.relative_to(root).with_suffix('').parts).removesuffix('.__main__')}"
