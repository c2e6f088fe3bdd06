"""The half of a backend that the host uses. It is imported inside stacks too, so it needs only the standard library."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from distbench.backends.file_functions import FileFunction
from distbench.backends.framework import Framework
from distbench.core.failures import ErrorMarkers
from distbench.core.strategies import Strategy


@dataclass(frozen=True)
class ReproTemplates:
    """What `distbench repro` builds its standalone script from."""

    folder: Path
    """It holds script.py.jinja and the backend's own checks/. The rest comes from `backends/templates`."""
    reserved_names: frozenset[str]
    """The names that the templates define at the top level. The workload's code is renamed to avoid them."""
    imports: tuple[str, ...]
    """The import statements of the framework."""
    values: Mapping[str, object] = field(default_factory=dict)
    """Further names that the backend's own templates use."""


class Backend(abc.ABC):
    """What the host must know to install and start a framework, and to write standalone scripts for it."""

    name: str
    """The value of KERAS_BACKEND, and the name under which the framework is imported."""
    title: str
    """Its name in a sentence."""
    runs_one_program: bool
    """Whether replicas together run the very program that one device runs, on the whole batch.

    If so, no result may depend on how a batch is split, and each process creates its own copy of the initial weights.
    """
    has_cheap_looks = False
    """Whether the steps cost more than compiling them, so that a look with fewer of them saves much time.

    Such a backend also has `Framework.prepare_for_brief_look`.
    """
    method_version: str
    """Part of every record's version. Raise it whenever a change to distbench changes what is measured."""
    error_markers: ErrorMarkers
    """The framework's own exception classes that point to a cause outside the stack."""
    cleared_variables: tuple[str, ...]
    """Environment variables of the user that would change a stack, and so are not passed on to it."""
    file_functions: tuple[FileFunction, ...]
    """The functions through which the framework reaches files without Python noticing."""
    communication: Mapping[str, Mapping[str, str]]
    """For each kind of strategy, its communication variants, each with the framework's own name for it."""
    repro: ReproTemplates
    doctor_script: Path
    """The backend's part of `backends/standalone/doctor.py`, which runs in the user's own Python."""
    companions: tuple[str, ...] = ()
    """Packages that every stack gets, since Keras on this backend imports them without requiring them."""
    commit_script: str
    """Python code that prints the commit from which the framework was built."""
    commit_address: str
    """The address of one of the framework's commits, without the hash."""

    @abc.abstractmethod
    def package(self, *, linux_x86: bool, gpu: bool, tpu: str) -> str:
        """The build of the framework to install on such a machine, as a requirement without a version.

        `tpu` is the value of DISTBENCH_TPU.
        """

    @abc.abstractmethod
    def is_package(self, distribution: str) -> bool:
        """Whether a canonical package name is any build of the framework."""

    @abc.abstractmethod
    def has_wheel(self, release: tuple[int, ...], python: tuple[int, ...]) -> bool:
        """Whether that release of the framework is published for that minor version of Python."""

    @abc.abstractmethod
    def wheel_pages(self, distribution: str) -> tuple[str, ...]:
        """The pages of links on which a build of the framework has dependencies that the package index lacks."""

    @abc.abstractmethod
    def search_paths(self, packages: Path) -> dict[str, list[Path]]:
        """The folders of a stack's site-packages that must come first in each search path, such as PATH."""

    @abc.abstractmethod
    def environment(self, *, keras_2: bool) -> dict[str, str]:
        """The environment variables that make Keras use this backend."""

    @abc.abstractmethod
    def keras_set_up_code(self, *, keras_2: bool) -> list[str]:
        """The statements with which a standalone script selects this backend before it imports Keras."""

    @abc.abstractmethod
    def device_set_up_code(self, strategy: Strategy, *, on_gpus: bool) -> list[str]:
        """The statements with which a standalone script prepares the devices of a strategy."""

    @abc.abstractmethod
    def strategy_code(self, strategy: Strategy, devices: Sequence[str]) -> str:
        """A Python expression that builds the strategy on these devices, once they are set up."""

    @abc.abstractmethod
    def load(self) -> Framework:
        """Imports Keras and the framework. Only code inside a stack may call it."""
