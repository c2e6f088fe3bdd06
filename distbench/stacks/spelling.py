"""Tells from a user's words what kind of thing they name: a project, a path, a range, or a framework."""

import os
import re
from pathlib import Path

from distbench.core.stack_names import CURRENT, is_name, split_backend
from distbench.stacks.git import is_repository
from distbench.stacks.requirements.files import file_named

# The two dots in FIRST..LAST, but not those in a path such as ../keras.
RANGE = re.compile(r"(?<![/.])\.\.(?![/.])")
_FRAMEWORK_PART = re.compile(
    r"(tensorflow|jax|tf[-_]keras|tf[-_]nightly)([-_]cpu)?(\s*(==|-)\s*(\d.*|latest))?|tensorflow@.+\+\d+\.h\w+"
)


def is_project(text: str) -> bool:
    """Whether the text is `current`, `latest` or a requirements file, whose own packages may choose the backend."""
    return text.strip().lower() in (CURRENT, "latest") or file_named(text) is not None


def names_framework(text: str) -> bool:
    """Whether the user's words for a stack or a range say which framework Keras runs on."""
    if any(split_backend(end)[1] for end in RANGE.split(text, 1)):
        return True
    parts = [each.strip() for end in RANGE.split(text, 1) for each in end.split(",")]
    for part in [text] if existing_path(text) else parts:
        if path := existing_path(part):
            if path.suffix == ".whl" or (path.is_dir() and not is_repository(path)):
                return True
        elif _FRAMEWORK_PART.fullmatch(part.lower()) and not file_named(part):
            return True
    return False


def existing_path(text: str) -> Path | None:
    """The file or folder that `text` names, or None if it does not exist or `text` is not meant as a path.

    A bare word counts only if it is a repository or a folder of wheels, and is not also the name of a stack. Any other
    folder, such as one that is named like a branch, must be written with a slash.
    """
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    looks_like_path = "/" in text or text in (".", "..") or text.endswith(".whl")
    exists = os.path.exists(path)  # noqa: PTH110  (Path.exists raises for a name that is too long)
    is_source_folder = text and exists and not is_name(text) and (is_repository(path) or any(path.glob("*.whl")))
    return path if exists and (looks_like_path or is_source_folder) else None
