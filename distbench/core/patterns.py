"""How users name cases, in `--case` and in settings."""

import fnmatch
from collections.abc import Sequence


def matches(case: str, patterns: Sequence[str]) -> bool:
    """Whether any of the patterns selects the case. An empty list selects every case.

    A pattern is a glob over `Workload/strategy`, or over the workload's name alone.
    """
    names = (case, case.partition("/")[0])
    return not patterns or any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns)
