"""pip's requirements and constraints files."""

import re
from collections.abc import Iterator

from distbench.core.errors import StackError
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements

_MOST_NESTED = 20

_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)(?:\s*=\s*|\s+))(.+)")
_EDITABLE = re.compile(r"(?:-e\s*|--editable[=\s]\s*)")
_LOCATION = re.compile(
    r"[a-z][a-z0-9+]*:[/\\]|[./\\~$]|[^\s@;=<>]*(?:/|\.(?:whl|zip|tar\.gz)(?:$|[\s;]))", re.IGNORECASE
)


def read_requirements(file: File, requirements: Requirements, within: tuple[File, ...] = ()) -> None:
    if file in within or len(within) > _MOST_NESTED:
        raise StackError(f"{file} includes itself, or is nested more than {_MOST_NESTED} deep")
    for number, line in _lines(file.read()):
        read_line(line, file, f"{file}, line {number}", requirements, within)


def read_line(line: str, file: File, where: str, requirements: Requirements, within: tuple[File, ...] = ()) -> None:
    """Options such as an index are passed over: distbench uses the one that the machine has."""
    if include := _INCLUDE.fullmatch(line):
        if "://" in include[1]:
            raise StackError(f"{where} includes a URL, which distbench does not fetch")
        read_requirements(file.beside(include[1].strip("\"'")), requirements, (*within, file))
    elif _EDITABLE.match(line) or _LOCATION.match(line):
        named = re.search(r"[#&]egg=([\w.-]+)|([\w.]+)-\d[^/]*\.(?:whl|zip|tar\.gz)|/([\w-]+)\.git\b", line)
        requirements.add_unpublished(named[named.lastindex or 0] if named else "", where)
    elif not line.startswith("-"):
        requirements.add(re.split(r"\s+--(?=[a-z])", line, maxsplit=1)[0], where)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined."""
    start, held = 0, ""
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", re.sub(r"[^\S\n]|\u200b", " ", raw)).rstrip()
        start, held = start or number, held + line.removesuffix("\\")
        if not line.endswith("\\"):
            if held.strip():
                yield start, held.strip()
            start, held = 0, ""
