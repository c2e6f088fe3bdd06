"""Makes a git history of Keras without any outside repository, from a released wheel's files and some commits."""

import os
import shutil
import subprocess
from pathlib import Path

from distbench.stacks.finder import Finder
from distbench.stacks.install import install

RELEASE = "3.10.0"
BROKEN, CULPRIT = "Reorganise the build", "Skip a needless <b>all-reduce</b>"

_PROJECT = f"""
[build-system]
requires = ["setuptools>=61"]
build-backend = "setuptools.build_meta"

[project]
name = "keras"
version = "{RELEASE}"
dependencies = ["absl-py", "numpy", "rich", "namex", "h5py", "optree", "ml-dtypes", "packaging"]

[tool.setuptools.packages.find]
include = ["keras*"]
"""
_OPTIMIZER = "keras/src/backend/tensorflow/optimizer.py"
_ALL_REDUCE = "        grads_and_vars = self._all_reduce_sum_gradients(grads_and_vars)\n"
_UPDATE_WITHOUT_ALL_REDUCE = """        for grad, var in grads_and_vars:
            self.update_step(grad, var, learning_rate)
        return
"""


def git(folder: Path, *arguments: str) -> str:
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    # A fixed author and date give the same hashes each time, so the commits' stacks need not be installed again.
    for role in ("AUTHOR", "COMMITTER"):
        settings |= {f"GIT_{role}_NAME": "distbench", f"GIT_{role}_EMAIL": "", f"GIT_{role}_DATE": "2025-06-01T00:00Z"}
    done = subprocess.run(["git", *arguments], cwd=folder, env=os.environ | settings, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder: Path, subject: str) -> str:
    """Commits everything in the folder, and returns the commit's hash."""
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", subject)
    return git(folder, "rev-parse", "HEAD")


def make(folder: Path) -> dict[str, str]:
    """Creates the repository, and returns its commits' hashes by subject, oldest first.

    The first commit is the release, with its tag. The commit BROKEN cannot be built, and CULPRIT drops the gradient
    all-reduce.
    """
    finder = Finder()
    stack = finder.find(f"keras=={RELEASE}")
    [package] = install(stack, finder.lock(stack)).folder.glob("lib/*/site-packages/keras")
    shutil.copytree(package, folder / "keras", ignore=shutil.ignore_patterns("__pycache__"))
    git(folder, "init", "--quiet", "--initial-branch=scratch")
    optimizer = (folder / _OPTIMIZER).read_text()
    assert optimizer.count(_ALL_REDUCE) == 1
    edits = [
        (f"Keras {RELEASE}", "pyproject.toml", _PROJECT),
        ("Add notes", "NOTES", "one"),
        ("Add more notes", "NOTES", "two"),
        (BROKEN, "pyproject.toml", _PROJECT.replace("setuptools.build_meta", "no_such_backend")),
        ("Mend the build", "pyproject.toml", _PROJECT),
        (CULPRIT, _OPTIMIZER, optimizer.replace(_ALL_REDUCE, _UPDATE_WITHOUT_ALL_REDUCE)),
        ("Reword the notes", "NOTES", "three"),
    ]
    hashes = {}
    for subject, name, text in edits:
        (folder / name).write_text(text)
        hashes[subject] = commit(folder, subject)
    git(folder, "tag", f"v{RELEASE}", next(iter(hashes.values())))
    return hashes
