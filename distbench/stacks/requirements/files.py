"""Reads the text of a requirements file, from disk or as it is at a git ref."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.errors import StackError
from distbench.stacks.git import git
from distbench.system.text import checked_text, read_text

_FILE_NAME = r"[^:@]*\.(?:txt|in|toml|lock|ya?ml)"


@dataclass(frozen=True)
class File:
    path: Path
    ref: str | None = None
    """The git ref at which to read the file. None means the file on disk."""

    def __str__(self) -> str:
        return f"{self.ref}:{self.path}" if self.ref else str(self.path)

    def beside(self, name: str) -> "File":
        """The file that this one refers to as `name`: relative to this file's folder, and at the same ref."""
        return replace(self, path=Path(os.path.normpath(self.path.parent / name.replace("\\", "/"))))

    def read(self) -> str:
        return checked_text(self._at_ref(self.ref), str(self)) if self.ref else read_text(self.path)

    def _at_ref(self, ref: str) -> bytes:
        """The file's contents at a git ref. The path is relative to the working folder, as it would be on disk."""
        try:
            commit = git(Path.cwd(), "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        except StackError as error:
            raise StackError(f"cannot read {self}: {ref} is no commit here; it may need fetching. {error}") from None
        try:
            return git(Path.cwd(), "cat-file", "blob", f"{commit}:./{os.path.relpath(self.path)}")
        except StackError:
            raise StackError(f"{self.path} does not exist at {ref}") from None


def file_named(text: str) -> File | None:
    """The file that `text` names as PATH, as REF:PATH like git, or as PATH@REF. None if it has none of these forms."""
    if os.path.isfile(text) and not text.endswith(".whl"):  # noqa: PTH113  (Path.is_file raises for a long name)
        return File(Path(text))
    if match := re.fullmatch(rf"(?:git:)?([^:]+):(?!//)({_FILE_NAME})", text, re.IGNORECASE):
        return File(Path(match[2]), match[1])
    if match := re.fullmatch(rf"({_FILE_NAME})(?:@(.+))?", text, re.IGNORECASE):
        return File(Path(match[1]), match[2])
    return None
