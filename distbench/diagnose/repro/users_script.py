"""Copies a user's script into a bug report's folder, with the standalone code that takes a workload from it."""

import math
import shutil
from pathlib import Path

import jinja2

from distbench.core.failures import Phase
from distbench.core.schema import Record
from distbench.core.stack_names import backend_name
from distbench.diagnose.repro.script import NoScript
from distbench.diagnose.repro.slicing import Slice
from distbench.project import notebooks
from distbench.project.layout import source_folders
from distbench.project.programs import Program
from distbench.project.sources import local_files
from distbench.system.files import write_atomically

_MODULES = ("contextlib", "functools", "inspect", "itertools", "os", "runpy", "shutil", "sys", "tempfile")


def copy_script(program: Program, record: Record, folder: Path) -> Slice:
    """Copies the script and the user's modules that it imports, and returns the code that runs them there."""
    if program.model:
        raise NoScript(f"there is no script for a saved model; {program.model.name} and Keras's `load_model` show it")
    files = local_files(program.file)
    top = program.folder if program.file.is_relative_to(program.folder) else program.file.parent
    script = program.file.relative_to(top).with_suffix(".py")
    for file in (each for each in files if each.is_relative_to(top)):
        if file.suffix == notebooks.SUFFIX:
            write_atomically(folder / script, notebooks.notebook_source(file))
        else:
            (folder / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(top))
    roots = [program.file.parent, *(each.path for each in source_folders(program.file.parent))]
    roots = [each for each in dict.fromkeys(roots) if each.is_relative_to(top)]
    names = (
        file.relative_to(root).with_suffix("").parts for file in files for root in roots if file.is_relative_to(root)
    )
    reference = record.exact.reference if record.exact else None
    size = reference.batch_size if reference else 32
    train, test = (reference.train_examples, reference.test_examples) if reference else (program.steps * size,) * 2
    code = jinja2.Template(Path(f"{__file__}.jinja").read_text(encoding="utf-8"), trim_blocks=True).render(
        script=script.name.replace("\\", "").replace('"', ""),
        number=program.number_of_fit(record.workload),
        modules=f"set({sorted({'.'.join(each).removesuffix('.__init__') for each in names} - {'__main__'})})",
        import_folders=[str(each.relative_to(top)) for each in roots],
        argv=[str(script), *program.arguments],
        module=program.module and repr(program.module),
        backend=backend_name(record.stack.name),
        as_it_is=bool(record.failure and record.failure.phase == Phase.REAL_INPUT),
        batch_size=size,
        epochs=len(reference.run.epochs) if reference else 1,
        batches=math.ceil(train / size),
        validation_batches=math.ceil(test / size),
        train_examples=train,
        test_examples=test,
    )
    imports = [*(f"import {name}" for name in _MODULES), "from unittest import mock"]
    return Slice(imports, code, "UsersScript", files, set())
