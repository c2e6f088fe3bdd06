"""Reads pip's requirements and constraints files."""

import re
from collections.abc import Iterator

from distbench.core.errors import StackError
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements

_MAX_INCLUDE_DEPTH = 20

_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)(?:\s*=\s*|\s+))(.+)")
_EDITABLE = re.compile(r"(?:-e\s*|--editable[=\s]\s*)")
_LOCATION = re.compile(
    r"[a-z][a-z0-9+]*:[/\\]|[./\\~$]|[^\s@;=<>]*(?:/|\.(?:whl|zip|tar\.gz)(?:$|[\s;]))", re.IGNORECASE
)


def read_requirements(file: File, requirements: Requirements, included_by: tuple[File, ...] = ()) -> None:
    """Adds a file's requirements to `requirements`. `included_by` is the chain of files that led to this one."""
    if file in included_by or len(included_by) > _MAX_INCLUDE_DEPTH:
        raise StackError(f"{file} includes itself, or is nested more than {_MAX_INCLUDE_DEPTH} deep")
    for number, line in _logical_lines(file.read()):
        read_line(line, file, f"{file}, line {number}", requirements, included_by)


def read_line(
    line: str, file: File, where: str, requirements: Requirements, included_by: tuple[File, ...] = ()
) -> None:
    """Adds one line of a requirements file.

    Options such as an index URL are ignored, since distbench uses the index that is configured on this machine.
    """
    if include := _INCLUDE.fullmatch(line):
        if "://" in include[1]:
            raise StackError(f"{where} includes a URL, which distbench does not fetch")
        read_requirements(file.beside(include[1].strip("\"'")), requirements, (*included_by, file))
    elif _EDITABLE.match(line) or _LOCATION.match(line):
        named = re.search(r"[#&]egg=([\w.-]+)|([\w.]+)-\d[^/]*\.(?:whl|zip|tar\.gz)|/([\w-]+)\.git\b", line)
        requirements.add_unpublished(named[named.lastindex or 0] if named else "", where)
    elif not line.startswith("-"):
        requirements.add(re.split(r"\s+--(?=[a-z])", line, maxsplit=1)[0], where)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each non-empty line with its number, after removing comments and joining continued lines."""
    start, joined = 0, ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", re.sub(r"[^\S\n]|\u200b", " ", raw)).rstrip()
        start, joined = start or number, joined + line.removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield start, joined.strip()
            start, joined = 0, ""
