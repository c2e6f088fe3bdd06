"""asv's environment type `distbench`, in which installing a commit means switching to that stack in the cache."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import asv_runner
from asv import util
from asv.console import log
from asv.environment import Environment, EnvironmentUnavailable

from distbench.asv.repo import StackRepo
from distbench.backends import backend_of, backend_refusal, require_backend
from distbench.core.errors import DistbenchError
from distbench.core.stack_names import KERAS, TENSORFLOW, Stack
from distbench.project.backend_choice import users_backend
from distbench.project.layout import source_folders
from distbench.project.suite import Suite
from distbench.stacks.bridge import bridge
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed, install
from distbench.stacks.locks import this_machine

# Holds the hash of the stack that this asv process has selected. It is kept on disk because `asv run --parallel`
# installs in a subprocess.
_SELECTION_FOLDER = tempfile.TemporaryDirectory(prefix="distbench-")


class StackEnvironment(Environment):
    """An asv environment that runs each benchmark with the Python of the selected stack."""

    tool_name = "distbench"
    matches_python_fallback = False

    serve_stack: ClassVar[Callable[[Any, Installed], dict[str, str]]]
    """Starts serving a stack's measurements, and returns the environment variables with which benchmarks reach them.

    The plugin sets it to `distbench.asv.service.offer`.
    """

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        if python != this_machine().python:
            raise EnvironmentUnavailable(f"results are filed under the Python that runs asv, {sys.version.split()[0]}")
        if requirements or tagged_env_vars:
            raise util.UserError('a stack is locked, so "matrix" does not apply; give the workload `requires`')
        self._conf = conf
        self._requirements = requirements  # the base class reads it before it sets it
        self._selection_file = Path(_SELECTION_FOLDER.name) / "stack"
        self._installed: Installed | None = None
        super().__init__(conf, python, requirements, tagged_env_vars)

    @classmethod
    def matches(cls, python: str) -> bool:
        return True

    def create(self) -> None:
        """Does nothing, because each stack is its own virtual environment and `install_project` creates it."""

    @property
    def installed_commit_hash(self) -> str | None:
        return self._selection_file.read_text() if self._selection_file.exists() else None

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        """Installs the stack that `commit_hash` stands for, and selects it.

        `repo` is either a `StackRepo` or asv's own class for a git repository of Keras.
        """
        try:
            suite = Suite.of([], Path(conf.benchmark_dir))
            finder = repo.finder if isinstance(repo, StackRepo) else Finder(repo._path)
            stack = repo.stack(commit_hash) if isinstance(repo, StackRepo) else finder.find(f"{KERAS}@{commit_hash}")
            _require_chosen_backend(stack, suite)
        except DistbenchError as error:
            raise util.UserError(str(error)) from None
        if stack.hash != commit_hash:
            raise util.UserError("`asv run TAGS` would store names as hashes; `asv run ALL` runs the same stacks")
        self._selection_file.unlink(missing_ok=True)
        try:
            self._installed = install(stack, finder.lock(stack), suite.requires(), log.info)
        except DistbenchError as error:
            log.error(str(error))
            raise util.ProcessError(["install", stack.name], 2, "", str(error)) from None
        if note := self._installed.note():
            log.info(note)
        self._selection_file.write_text(commit_hash)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        """Runs the selected stack's Python with `args`, in an environment where it can import asv's runner."""
        commit_hash = self.installed_commit_hash
        if commit_hash and not (self._installed and self._installed.stack.hash == commit_hash):
            self.install_project(self._conf, StackRepo("", ""), commit_hash)
        assert self._installed is not None
        self._set_commit_hash(commit_hash)
        packages = str(bridge(Path(asv_runner.__file__).parent))
        benchmarks = Path(self._conf.benchmark_dir).resolve()
        project = [
            str(each.path) for each in source_folders(benchmarks) if not each.package and each.path != benchmarks
        ]
        variables = {
            **self._installed.environment(kwargs.pop("env", os.environ)),
            **self._global_env_vars,
            **StackEnvironment.serve_stack(self._conf, self._installed),
            "PYTHONPATH": packages,
            # Without it, asv's script takes PYTHONPATH off sys.path.
            "ASV_PYTHONPATH": os.pathsep.join([packages, *project]),
        }
        return util.check_output([str(self._installed.python), *args], env=variables, **kwargs)


def _require_chosen_backend(stack: Stack, suite: Suite) -> None:
    """Refuses a stack on TensorFlow whose name does not say so, if the user's settings choose another backend.

    asv comes to such a stack through a hash or a branch, which stands for one commit whatever the settings are.
    """
    backend, choice = backend_of(stack.name), users_backend(suite.files)
    require_backend(suite.files, backend)
    is_plain = stack.backend == TENSORFLOW and stack.name.startswith(KERAS) and "," not in stack.name
    if is_plain and choice and choice.name != TENSORFLOW:
        raise backend_refusal(choice, backend)
