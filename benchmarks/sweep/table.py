"""How the tables say which values to give the arguments of a family's classes."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeVar

T = TypeVar("T")


class Code(str):
    """An argument's value that is written as Python source."""

    def __repr__(self) -> str:
        return str(self)


DEFAULT = Code("DEFAULT")
"""In a variant, it leaves an argument at its default."""

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """Keys that name classes are shell patterns. Spaces separate alternatives, and the first matching key counts."""

    module: str
    """Where the classes are, below `keras`."""
    base: str
    """The name of their base class in that module."""
    takes: dict[str, Any]
    """What each class takes. A class without an entry is not swept."""
    values: Arguments
    """The value for each argument of this name."""
    variants: dict[str, list[Arguments]] = field(default_factory=dict)
    """The members of a class, each as its changes to `values`. A class without an entry has one member."""
    options: Arguments = field(default_factory=dict)
    """Arguments that the classes share, and that the workloads add to the members in runs of their own."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each `Class` or `Class.argument` that is not swept."""


def look_up(entries: dict[str, T], name: str) -> T | None:
    """The value of the first key that has a pattern which matches the name."""
    return next((value for key, value in entries.items() if matches(key, name)), None)


def matches(patterns: str, name: str) -> bool:
    """Whether any of the patterns matches. A pattern for a class never matches an argument."""
    return any(fnmatchcase(name, each) and ("." in each) == ("." in name) for each in patterns.split())
