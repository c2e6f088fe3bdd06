"""Picks the reader for a file, the Python for which to read it, and the groups that count."""

import fnmatch
from collections.abc import Callable, Iterable

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.stack_names import JAX, KERAS, KERAS_NIGHTLY, TENSORFLOW, TF_KERAS, TF_NIGHTLY
from distbench.project.sources import MOST_NESTING
from distbench.stacks.pythons import HOST, OLDER, RUNNABLE
from distbench.stacks.requirements.conda import read_environment
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.lock_files import read_lock
from distbench.stacks.requirements.model import JAXLIB, Requirements
from distbench.stacks.requirements.pip import read_requirements
from distbench.stacks.requirements.pipenv import read_pipfile, read_pipfile_lock
from distbench.stacks.requirements.projects import load_toml, read_local_projects, read_pyproject, read_setup_cfg


def _read_toml(file: File, requirements: Requirements) -> None:
    """Adds a project file or a lock file. Its content says which it is, so a copy under another name works too."""
    data = load_toml(file)
    (read_lock if "package" in data or "packages" in data else read_pyproject)(data, file, requirements)


def _refuse(file: File, requirements: Requirements) -> None:
    raise StackError(f"distbench does not read {file}; export it as a requirements file")


# The first pattern that matches a file's name in lower case gives its reader.
_READERS: dict[str, Callable[[File, Requirements], object]] = {
    "*pipfile*.lock": read_pipfile_lock,
    "*.txt": read_requirements,
    "*pipfile*": read_pipfile,
    "requirements*.lock": read_requirements,
    "constraints*.lock": read_requirements,
    "*.toml": _read_toml,
    "*.lock": _read_toml,
    "*.yml": read_environment,
    "*.yaml": read_environment,
    "*.cfg": read_setup_cfg,
    "*.py": _refuse,
    "*": read_requirements,
}


def read(
    file: File,
    backend: str | None = None,
    *,
    keras_is_enough: bool = False,
    pythons: Iterable[str] = (*RUNNABLE, *OLDER),
) -> Requirements:
    """The requirements in a file of any supported format, for the first of `pythons` on which they can be installed.

    Without `backend`, that follows from the file, which must then require a framework unless `keras_is_enough`.
    """
    on_host = _read_for(file, HOST, backend)
    readings = []
    for python in filter(on_host.python_bound.allows_minor, pythons):
        requirements = on_host if python == HOST else _read_for(file, python, backend)
        readings.append(requirements)
        if requirements.has_framework and _has_wheels(requirements):
            return requirements
    if not readings or any(each.has_framework for each in readings):
        title = backend_of((readings or [on_host])[-1].backend).title
        raise StackError(
            f"{file} allows no {title} that distbench runs: none that it allows has a wheel for "
            f"Python{on_host.python_bound}"
        )
    packages = readings[0].packages
    if (backend or keras_is_enough) and packages.keys() & {KERAS, KERAS_NIGHTLY, TF_KERAS}:
        return readings[0]
    reasons = [f"{file} names no {backend_of(backend).title if backend else 'TensorFlow and no JAX'}"]
    reasons += readings[0].other_platforms[:1]
    if "torch" in packages:
        reasons.append("it has PyTorch, but distbench measures only Keras on TensorFlow and on JAX")
    raise StackError("; ".join(reasons))


def _has_wheels(requirements: Requirements) -> bool:
    """Whether an allowed framework has a wheel for the project's Python. One that is too old gets its error later."""
    python, minors = Version(requirements.python).release, requirements.framework_minors()
    pin = requirements.versions(requirements.backend).pin
    releases = [pin] if pin and minors else map(Version, minors)
    return not minors or any(backend_of(requirements.backend).has_wheel(each.release, python) for each in releases)


def _read_for(file: File, python: str, backend: str | None) -> Requirements:
    requirements = Requirements(python)
    reader = next(each for pattern, each in _READERS.items() if fnmatch.fnmatch(file.path.name.lower(), pattern))
    try:
        reader(file, requirements)
        if not requirements.is_complete:
            read_local_projects(file, requirements)
    except RecursionError:
        raise StackError(f"{file} is nested too deeply; keep to the limit of {MOST_NESTING} levels") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise StackError(f"{file} is not laid out as such a file is: {type(error).__name__}: {error}") from None
    if backend != JAX:
        _use_groups_with(TENSORFLOW, requirements)
        if not requirements.has_tensorflow:
            _use_groups_with(TF_NIGHTLY, requirements)
    requirements.backend = backend or _backend_of_pins(requirements)
    if requirements.backend == JAX:
        _use_groups_with(JAX, requirements)
        for package in (requirements.packages.get(name) for name in (JAX, JAXLIB)):
            if package and package.url is not None:
                raise StackError(f"{package.where} takes {package.name} from a URL or path; pin a release of JAX")
    _use_groups_with(KERAS, requirements)
    return requirements


def _backend_of_pins(requirements: Requirements) -> str:
    """JAX if the project has that and no TensorFlow. With both, Keras itself would choose TensorFlow."""
    in_a_group = any(each.name == JAX for packages in requirements.groups.values() for each in packages)
    if requirements.asks_for(TENSORFLOW) or requirements.asks_for(TF_NIGHTLY) or requirements.uses_keras_2:
        return TENSORFLOW
    return JAX if requirements.has_jax or in_a_group else TENSORFLOW


def _use_groups_with(name: str, requirements: Requirements) -> None:
    """Makes the extras and groups count that name a package, unless the project has pinned it already."""
    if not requirements.versions(name).pin:
        for group, packages in list(requirements.groups.items()):
            if any(each.name == name for each in packages):
                requirements.use_group(group)
