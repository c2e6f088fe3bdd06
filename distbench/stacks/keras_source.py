"""The files of the Keras package in one stack, read from a repository's commit or from where they are installed."""

import ast
import contextlib
import functools
import hashlib
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS
from distbench.stacks.git import git, read_blobs

_PROJECT_FILE, _SETUP_SCRIPT = "pyproject.toml", "setup.py"


@dataclass(frozen=True)
class SourceFile:
    id: str
    """Git's hash of the content."""
    read: Callable[[], bytes] = field(compare=False)


@dataclass(frozen=True, eq=False)
class KerasSource:
    files: dict[str, SourceFile]
    """By their paths within the package."""
    packaging: str = ""
    """For a commit: what its build files say about how it is built and what it requires."""

    @functools.lru_cache(64)  # noqa: B019  (each case of a stack asks for the same differences)
    def differences(self, other: "KerasSource") -> list[str]:
        """The paths of the files that differ, or that only one of the two has."""
        ours, theirs = ({(path, file.id) for path, file in each.files.items()} for each in (self, other))
        return sorted({path for path, _ in ours ^ theirs})


def source_in(package: Path) -> KerasSource:
    """The source in the folder of an installed package."""
    files = {}
    for path in package.rglob("*"):
        if path.is_file() and path.parent.name != "__pycache__":
            data = path.read_bytes()
            digest = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
            files[path.relative_to(package).as_posix()] = SourceFile(digest, path.read_bytes)
    return KerasSource(files)


def source_at(repository: Path, commit: str) -> KerasSource:
    """The source in a commit of the repository in that folder."""
    listed = git(repository, "ls-tree", "-r", "-z", "--full-tree", commit, KERAS, _PROJECT_FILE, _SETUP_SCRIPT)
    entries = (line.partition("\t") for line in os.fsdecode(listed).split("\0") if line)
    files = {path: _blob(repository, facts.rpartition(" ")[2]) for facts, _, path in entries}
    packaging = _packaging(files.pop(_PROJECT_FILE, None), files.pop(_SETUP_SCRIPT, None))
    return KerasSource({path.removeprefix(f"{KERAS}/"): file for path, file in files.items()}, packaging)


@functools.cache
def _blob(repository: Path, digest: str) -> SourceFile:
    return SourceFile(digest, lambda: read_blobs(repository, [digest])[0])


@functools.cache
def _packaging(project_file: SourceFile | None, setup_script: SourceFile | None) -> str:
    """The parts of the build files that decide a wheel's contents and requirements, without the settings of linters."""
    try:
        settings = tomllib.loads(project_file.read().decode()) if project_file else {}
        script = ast.dump(ast.parse(setup_script.read())) if setup_script else ""
    except (ValueError, SyntaxError):
        return repr([each and each.id for each in (project_file, setup_script)])
    project = [settings.get("project", {}).get(key) for key in ("name", "dependencies", "requires-python")]
    return repr([project, settings.get("build-system"), settings.get("tool", {}).get("setuptools"), script])


def version_of(source: KerasSource) -> str:
    """The version that this Keras gives itself."""
    file = source.files.get("src/version.py")
    if not (found := file and _version_in(file)):
        raise StackError("this Keras does not say its version in keras/src/version.py")
    return found


@functools.cache
def _version_in(file: SourceFile) -> str | None:
    match = re.search(r"""(?m)^__version__ = ["'](.+)["']""", file.read().decode(errors="replace"))
    return match and match[1]


class Checkout:
    """A folder from which Keras can be imported, and which moves from commit to commit by the files that differ."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._source = KerasSource({})

    def move_to(self, repository: Path, source: KerasSource) -> None:
        paths = self._source.differences(source)
        for file in (self.folder / KERAS / path for path in paths):
            file.unlink(missing_ok=True)
            # Python tells stale bytecode only by a file's size and by its time in whole seconds.
            for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
                bytecode.unlink()
            for folder in (file.parent / "__pycache__", file.parent):  # an empty folder could still be imported
                with contextlib.suppress(OSError):
                    folder.rmdir()
        paths = [path for path in paths if path in source.files]
        for path, data in zip(paths, read_blobs(repository, [source.files[each].id for each in paths]), strict=True):
            (self.folder / KERAS / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / KERAS / path).write_bytes(data)
        self._source = source
