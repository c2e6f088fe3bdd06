"""Picks the reader for a file."""

from collections.abc import Callable

from distbench.errors import StackError
from distbench.sources import MOST_NESTING
from distbench.stacks.wanted.conda import read_environment
from distbench.stacks.wanted.files import File
from distbench.stacks.wanted.model import Wanted
from distbench.stacks.wanted.pip import read_requirements
from distbench.stacks.wanted.projects import read_toml

_READERS: dict[str, Callable[[File, Wanted], None]] = {
    ".toml": read_toml,
    ".lock": read_toml,
    ".yml": read_environment,
    ".yaml": read_environment,
}


def read(file: File) -> Wanted:
    wanted, name = Wanted(), file.path.name.lower()
    if name.startswith("pipfile") or name.endswith((".py", ".cfg")):
        raise StackError(f"distbench does not read {file}; export it as a requirements file")
    pips = name.startswith(("requirements", "constraints")) and name.endswith(".lock")
    try:
        (read_requirements if pips else _READERS.get(file.path.suffix.lower(), read_requirements))(file, wanted)
    except RecursionError:
        raise StackError(f"{file} is nested too deeply; keep to the limit of {MOST_NESTING} levels") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise StackError(f"{file} is not laid out as such a file is: {type(error).__name__}: {error}") from None
    if not wanted.has_tensorflow:
        raise StackError(f"{file} names no TensorFlow" + "".join(f"; {each}" for each in wanted.elsewhere[:1]))
    return wanted
