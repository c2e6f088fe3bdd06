"""Makes a commit's stack without building or installing it.

A commit's usual stack has the pins of the Keras track, and differs from that track's releases only in Keras. So this
one links to a release's other packages, and has Keras as a checkout of the commit has it.
"""

import io
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from distbench.core.schema import Commit
from distbench.core.stack_names import KERAS, on_backend
from distbench.stacks.commits import stacks_of
from distbench.stacks.git import Repository, git
from distbench.stacks.install import Installed


def linked_stack(repository: Repository, commit: Commit, release: Installed, folder: Path) -> Installed:
    """Makes the commit's stack in a new `folder`, from the installed stack of a release on the same backend."""
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "python").symlink_to(release.python.resolve())
    shutil.copy(release.folder / "pyvenv.cfg", folder)
    [installed] = release.folder.glob("lib/*/site-packages")
    packages = folder / installed.relative_to(release.folder)
    packages.mkdir(parents=True)
    for each in installed.iterdir():
        if each.name.partition("-")[0] != KERAS:
            (packages / each.name).symlink_to(each)
    archive = git(repository.folder, "archive", "--format=zip", "-0", commit.hash, KERAS, ":(exclude)*_test.py")
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(packages)
    # Given a version, the server checks that this is the Keras that it imports.
    [version] = re.findall(r'__version__ = "(.+)"', (packages / KERAS / "src" / "version.py").read_text())
    stack = on_backend(stacks_of(repository, [commit])[0], release.stack.backend)
    return Installed(replace(stack, keras=version), folder)
