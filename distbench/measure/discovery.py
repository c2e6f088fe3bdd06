"""Finds the cases in a suite's files. The files import Keras, so they have to be loaded inside a stack."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from distbench.backends import BACKENDS, require_backend
from distbench.core.errors import WorkloadError
from distbench.core.laws import Law
from distbench.core.strategies import SINGLE
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.project.data_files import input_digests
from distbench.project.programs import Program
from distbench.project.sources import names_in_code
from distbench.project.suite import Suite
from distbench.project.versions import code_version, workload_versions
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import DeclaredWorkload, Describe
from distbench.system.paths import builtin_dir
from distbench.system.sharing import shared_turn
from distbench.system.threads import in_background

_MISSING_MODULE_HINT = (
    "If it is your own code, it must lie beside the workload, at the top of your project, in its src/ or in a folder "
    "that its pyproject.toml declares. If it is a published package, pin it in the requirements files that you "
    "compare, or list it in the workload's `requires`. Never list a private name there without its path or address, "
    "since the package index could serve someone else's package under that name"
)

# A script may download its data on its first run, into a cache that the stacks share. So they take turns at that.
_first_runs = threading.Lock()


def find_cases(suite: Suite, server: StackServer) -> list[Case]:
    """Loads the suite's files on the server's stack, and returns a case for each strategy of each workload."""
    backend = server.installed.backend
    require_backend(suite.files, backend)
    cases: list[Case] = []
    file_of_workload: dict[str, Path] = {}
    # The files are read while the stack imports its framework.
    reading = in_background(lambda: (set(suite.requires()), {file: code_version(file) for file, _ in suite.sources()}))
    server.start()
    required, code_versions = reading.result()
    for file, program, declared in _described(suite, server):
        code = code_versions[file]
        if suite.named and not declared:
            raise WorkloadError(f"{file} defines no subclass of distbench.Workload")
        inputs = input_digests(file) if declared else ()
        clears_session = not file.is_relative_to(builtin_dir()) and "clear_session" in names_in_code(file)
        for workload in declared:
            if first_file := file_of_workload.get(workload.name):
                raise WorkloadError(f"two workloads are named {workload.name}, in {first_file} and {file}")
            file_of_workload[workload.name] = file
            if not set(workload.requires) <= required:
                raise WorkloadError(f"{workload.name}: write `requires` as a literal list of strings")
            versions = _versions(file, program, workload.name)
            version = versions[backend.name]
            may_write = workload.may_write and not (program or file.is_relative_to(builtin_dir()))
            case = Case(file, workload.name, SINGLE, version, workload.tier, may_write, code, inputs, workload.mistake)
            strategies = dict.fromkeys([*workload.strategies, *(f"{SINGLE}+{law}" for law in Law if suite.laws)])
            case = replace(case, versions=tuple(versions.items()), has_parts=workload.has_parts)
            many_models = workload.builds_many_models or (clears_session and not program)
            case = replace(case, program=program, not_tested=workload.not_tested, builds_many_models=many_models)
            cases += [replace(case, strategy=each) for each in strategies]
    return cases


def _versions(file: Path, program: Program | None, workload: str) -> dict[str, str]:
    """The workload's version on each backend."""
    methods = [each.method_version for each in BACKENDS]
    digests = (
        [program.version(workload, each) for each in methods] if program else workload_versions(file, workload, methods)
    )
    return {each.name: digest for each, digest in zip(BACKENDS, digests, strict=True)}


def _described(
    suite: Suite, server: StackServer
) -> Iterator[tuple[Path, Program | None, tuple[DeclaredWorkload, ...]]]:
    """Yields each source with its workloads.

    The built-in files share a process, since they import each other. Any other file could disturb the next one.
    """
    with contextlib.ExitStack() as cleanup:
        shared_session = functools.cache(lambda: cleanup.enter_context(server.session()))
        for file, program in suite.sources():
            run = shared_session().run if file.is_relative_to(builtin_dir()) and not program else server.run
            with _first_runs if program else contextlib.nullcontext(), shared_turn():
                reply = run(Job(Describe(), file, program=program))
            yield file, program, _declared(reply, server, file, program)


def _declared(
    reply: Reply[tuple[DeclaredWorkload, ...]], server: StackServer, file: Path, program: Program | None
) -> tuple[DeclaredWorkload, ...]:
    if reply.failure:
        hint = ""
        if reply.failure.error_type == ModuleNotFoundError.__name__:
            hint = f". {_MISSING_MODULE_HINT}"
            hint = hint.replace("list it in the workload's `requires`", "name it with --requires") if program else hint
        verb = "cannot be used" if program else "does not load"
        raise WorkloadError(f"{file} {verb} on {server.installed.stack.name}: {reply.failure.reason}{hint}")
    return reply.result
