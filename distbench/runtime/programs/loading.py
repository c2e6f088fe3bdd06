"""Prepares a worker's process for a user's script or saved model, and finds the workloads that it stands for."""

import functools
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from distbench.backends import active_framework
from distbench.core.failures import Phase
from distbench.core.strategies import TPU, parse_strategy
from distbench.project.backend_choice import keras_config_file
from distbench.project.programs import Program
from distbench.runtime.process.confining import confine_writes
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.runtime.programs.recording import SCRIPT_SECONDS, Script
from distbench.runtime.programs.redirecting import redirect
from distbench.runtime.programs.saved_models import saved_model_workload
from distbench.runtime.programs.script_workloads import script_workload, script_workloads
from distbench.runtime.protocol import Job, stack_folder
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.system.digests import text_digest
from distbench.system.shadow import Shadow


def _download_caches(program: Program) -> list[Path]:
    """The folders in which libraries keep what they download. They stay writable, unless they overlap the project."""
    home = Path.home()
    usual = {"XDG_CACHE_HOME": ".cache", "TFDS_DATA_DIR": "tensorflow_datasets", "HF_HOME": ".cache/huggingface"}
    folders = [Path(os.environ.get(variable) or home / name) for variable, name in usual.items()]
    folders += [keras_config_file().parent / name for name in ("datasets", "models")] + [home / "scikit_learn_data"]
    project = program.folder, program.file.parent
    apart = (each.absolute() for each in folders if each.is_dir())
    return [each for each in apart if not any(own.is_relative_to(each) or each.is_relative_to(own) for own in project)]


def _writable(job: Job[Any]) -> list[Path]:
    assert job.program
    of_task = [each.parent for each in vars(job.task).values() if isinstance(each, Path)]
    scratch = [job.scratch.parent] if job.scratch.is_absolute() else []
    return [stack_folder(), *scratch, *of_task, *_download_caches(job.program), Path("/dev"), Path("/proc")]


def protect_files(job: Job[Any]) -> None:
    """Keeps this process from changing the user's files. It must run before the framework starts any thread."""
    (temporary := stack_folder() / "tmp").mkdir(exist_ok=True)
    os.environ |= {"TMPDIR": str(temporary), "MPLBACKEND": "Agg"}
    tempfile.tempdir = None
    if parse_strategy(job.strategy).kind == TPU or not confine_writes(_writable(job)):  # libtpu writes to fixed paths
        print("The kernel does not confine this process, so a shell command of the script could change any file")


def _script(job: Job[Any], heartbeat: Heartbeat) -> Script:
    assert job.program
    home = job.scratch.parent if job.scratch.is_absolute() else stack_folder()
    shadow = Shadow(home.resolve() / f"script-files-{os.getpid()}", _writable(job))
    redirect(shadow, active_framework().prepare_for_script(shadow))
    program = replace(job.program, model=None, data=None)
    folder = stack_folder() / text_digest([repr(replace(program, strategies=()))])
    return Script(program, folder, shadow, functools.partial(heartbeat.enter, Phase.SCRIPT, SCRIPT_SECONDS))


def load_program(job: Job[Any], heartbeat: Heartbeat) -> dict[str, type[ProgramWorkload]]:
    """The workloads of the job's program by name, or only the job's own. It may be called only once in a process."""
    program = job.program
    assert program
    script = _script(job, heartbeat) if program.has_script else None
    if program.model or not script:
        return {program.name: saved_model_workload(program, script)}
    if job.workload:  # another stack may have found a call of fit() that the script does not reach on this one
        return {job.workload: script_workload(script, program.number_of_fit(job.workload))}
    return {each.__name__: each for each in script_workloads(script)}
