"""Picks the reader for a file."""

from collections.abc import Callable

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, TF_KERAS
from distbench.project.sources import MOST_NESTING
from distbench.stacks.requirements.conda import read_environment
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements
from distbench.stacks.requirements.pip import read_requirements
from distbench.stacks.requirements.projects import read_toml

_READERS: dict[str, Callable[[File, Requirements], None]] = {
    ".toml": read_toml,
    ".lock": read_toml,
    ".yml": read_environment,
    ".yaml": read_environment,
}


def read(file: File, *, keras_is_enough: bool = False) -> Requirements:
    """The requirements in a file of any supported format.

    A file that does not require TensorFlow is an error, unless `keras_is_enough` and it requires Keras.
    """
    requirements, name = Requirements(), file.path.name.lower()
    if name.startswith("pipfile") or name.endswith((".py", ".cfg")):
        raise StackError(f"distbench does not read {file}; export it as a requirements file")
    is_pip_format = name.startswith(("requirements", "constraints")) and name.endswith(".lock")
    try:
        (read_requirements if is_pip_format else _READERS.get(file.path.suffix.lower(), read_requirements))(
            file, requirements
        )
    except RecursionError:
        raise StackError(f"{file} is nested too deeply; keep to the limit of {MOST_NESTING} levels") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise StackError(f"{file} is not laid out as such a file is: {type(error).__name__}: {error}") from None
    if not (requirements.has_tensorflow or (keras_is_enough and requirements.specifiers.keys() & {KERAS, TF_KERAS})):
        raise StackError(
            f"{file} names no TensorFlow" + "".join(f"; {each}" for each in requirements.other_platforms[:1])
        )
    return requirements
