"""Reads what a commit of Keras changes, in order to choose a backend and an order for the cases."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from distbench.core.schema import Commit
from distbench.core.stack_names import JAX, TENSORFLOW
from distbench.stacks.git import Repository, git

SOURCE = "keras/src"

_OTHER_BACKENDS = re.compile(rf"{SOURCE}/backend/(torch|numpy|openvino)/")
_HUNK = re.compile(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True)
class Change:
    """What one commit changes in Keras's source."""

    subject: str
    paths: tuple[PurePosixPath, ...]
    """The changed files, without tests, relative to keras/src."""
    definitions: frozenset[str]
    """The classes and top-level functions in those files that have a changed line."""
    mentioned: frozenset[str]
    """The identifiers in the subject and in the changed lines, those of tests included."""

    @property
    def backend(self) -> str:
        """JAX if the change concerns only JAX. Otherwise TensorFlow, on which tf.data and string inputs run too."""
        folders = {folder for path in self.paths for folder in path.parts[:-1]}
        if "distribution" in folders:  # keras.distribution works only on JAX
            return JAX
        backends = {JAX, TENSORFLOW}
        concerned = backends & folders or backends & set(re.findall(r"[a-z]+", self.subject.lower()))
        return JAX if concerned == {JAX} else TENSORFLOW


def change_of(repository: Repository, commit: Commit) -> Change:
    """Compares a commit with its first parent."""

    def output(*arguments: str) -> str:
        return git(repository.folder, *arguments).decode(errors="replace")

    diff = ("diff", "--no-ext-diff", "--no-color", "--no-renames", commit.parent, commit.hash)
    paths, definitions, lines = [], set[str](), [commit.subject]
    for file in output(*diff, "--name-only", "--diff-filter=AM", "--", SOURCE).splitlines():
        if not file.endswith(".py") or _OTHER_BACKENDS.match(file):
            continue
        patch = output(*diff, "--unified=0", "--", file)
        lines += re.findall(r"^[-+](?![-+]{2}).*", patch, re.MULTILINE)
        if not file.endswith("_test.py"):
            paths.append(PurePosixPath(file).relative_to(SOURCE))
            definitions.update(_changed_definitions(output("show", f"{commit.hash}:{file}"), patch))
    mentioned = re.findall(r"[A-Za-z_]\w*", "\n".join(lines))
    return Change(commit.subject, tuple(paths), frozenset(definitions), frozenset(mentioned))


def _changed_definitions(source: str, patch: str) -> Iterator[str]:
    spans = [(int(first), int(first) + max(int(count or 1), 1) - 1) for first, count in _HUNK.findall(patch)]
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and any(
            first <= (node.end_lineno or node.lineno) and node.lineno <= last for first, last in spans
        ):
            yield node.name
