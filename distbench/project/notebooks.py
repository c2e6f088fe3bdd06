"""Reads the code of a Jupyter notebook as one Python module."""

import ast
import json
import re
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.system.text import read_text

SUFFIX = ".ipynb"

# The cell magics whose body is Python, which runs as it would without them.
_PYTHON_CELL = re.compile(r"%%(time|timeit|capture|prun)\b")
_TIMED_LINE = re.compile(r"(?m)^([ \t]*)%time[ \t]+")
_IPYTHON_LINE = re.compile(r"(?m)^([ \t]*)(?:[%!?](?:.*\\\n)*.*|\w+[ \t]*=[ \t]*[%!].*|[\w.]+\?\??[ \t]*)$")


def notebook_source(file: Path) -> str:
    """The code cells in their order. Shell commands and magics are left out, since they are not Python."""
    try:
        cells = [
            "".join(each["source"]) for each in json.loads(read_text(file))["cells"] if each["cell_type"] == "code"
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise WorkloadError(f"{file} is not a Jupyter notebook of format 4") from None
    return "\n".join(map(_as_python, cells)) + "\n"


def _as_python(cell: str) -> str:
    if (text := cell.lstrip()).startswith("%%"):
        cell = text.partition("\n")[2] if _PYTHON_CELL.match(text) else ""
    try:
        ast.parse(cell)
    except (SyntaxError, ValueError):
        return _IPYTHON_LINE.sub(r"\1pass", _TIMED_LINE.sub(r"\1", cell))
    return cell
