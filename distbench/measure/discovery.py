"""Finds the cases in a suite's files. The files import Keras, so they have to be loaded inside a stack."""

from dataclasses import replace
from pathlib import Path

from distbench.backends import BACKENDS, require_backend
from distbench.core.errors import WorkloadError
from distbench.core.laws import Law
from distbench.core.strategies import SINGLE
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.project.data_files import input_digests
from distbench.project.suite import Suite
from distbench.project.versions import code_version, workload_versions
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import DeclaredWorkload, Describe
from distbench.system.paths import builtin_dir
from distbench.system.sharing import shared_turn

_MISSING_MODULE_HINT = (
    "If it is your own code, it must lie beside the workload, at the top of your project, in its src/ or in a folder "
    "that its pyproject.toml declares. If it is a published package, pin it in the requirements files that you "
    "compare, or list it in the workload's `requires`. Never list a private name there without its path or address, "
    "since the package index could serve someone else's package under that name"
)


def find_cases(suite: Suite, server: StackServer) -> list[Case]:
    """Loads the suite's files on the server's stack, and returns a case for each strategy of each workload."""
    backend = server.installed.backend
    require_backend(suite.files, backend)
    cases: list[Case] = []
    file_of_workload: dict[str, Path] = {}
    required = set(suite.requires())
    for file in suite.files:
        code = code_version(file)
        declared = _describe(server, file)
        if suite.named and not declared:
            raise WorkloadError(f"{file} defines no subclass of distbench.Workload")
        inputs = input_digests(file) if declared else ()
        for workload in declared:
            if (first_file := file_of_workload.setdefault(workload.name, file)) != file:
                raise WorkloadError(f"two workloads are named {workload.name}, in {first_file} and {file}")
            if not set(workload.requires) <= required:
                raise WorkloadError(f"{workload.name}: write `requires` as a literal list of strings")
            digests = workload_versions(file, workload.name, [each.method_version for each in BACKENDS])
            versions = {each.name: digest for each, digest in zip(BACKENDS, digests, strict=True)}
            version = versions[backend.name]
            may_write = workload.may_write and not file.is_relative_to(builtin_dir())
            case = Case(file, workload.name, SINGLE, version, workload.tier, may_write, code, inputs, workload.mistake)
            strategies = dict.fromkeys([*workload.strategies, *(f"{SINGLE}+{law}" for law in Law if suite.laws)])
            case = replace(case, versions=tuple(versions.items()), has_parts=workload.has_parts)
            cases += [replace(case, strategy=each) for each in strategies]
    return cases


def _describe(server: StackServer, file: Path) -> tuple[DeclaredWorkload, ...]:
    with shared_turn():
        reply = server.run(Job(Describe(), file))
    if reply.failure:
        hint = ""
        if reply.failure.error_type == ModuleNotFoundError.__name__:
            hint = f". {_MISSING_MODULE_HINT}"
        raise WorkloadError(f"{file} does not load on {server.installed.stack.name}: {reply.failure.reason}{hint}")
    return reply.result
