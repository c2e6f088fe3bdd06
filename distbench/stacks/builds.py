"""Resolves the lock of a stack that is not a release. A Keras commit is first built into a wheel."""

import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, TENSORFLOW, TF_NIGHTLY, WORK_TREE, Stack, parse_pins
from distbench.stacks import commits, index, locks, pythons
from distbench.stacks.git import Repository
from distbench.stacks.uv import run_uv
from distbench.stacks.wheel_files import wheel_digest
from distbench.system.cache import cache_dir
from distbench.system.files import locked
from distbench.system.sharing import shared_turn


def lock(stack: Stack, keras: Stack | None, framework: Stack, prefer: locks.Lock) -> locks.Lock:
    """Resolves the lock of `stack`, from the stacks that provide its Keras and its framework.

    Without `keras`, a TensorFlow from the package index gets the newest Keras as of its own date. The pins in `prefer`
    are kept where possible.
    """
    return locks.resolve(
        stack.name,
        locks.this_machine(stack.backend).on(pythons.python_for(framework)),
        framework=_framework_requirement(framework),
        keras=_keras_requirement(keras) if keras else None,
        prefer=prefer,
        as_of=None if keras or framework.source else datetime.fromisoformat(framework.date),
    )


def _keras_requirement(stack: Stack) -> str:
    [(origin, version)] = parse_pins(stack.name).items()
    return f"{KERAS} @ {_keras_wheel(stack).as_uri()}" if stack.source else f"{origin}=={version}"


def _framework_requirement(stack: Stack) -> str:
    distribution = locks.this_machine(stack.backend).distribution
    if stack.source:
        file = Path(stack.source)
        if not (file.is_file() and stack.name.endswith(wheel_digest(file))):
            raise StackError(f"{file} is no longer the wheel of {stack.name}")
        extra = "[and-cuda]" if distribution.endswith("[and-cuda]") else ""
        return f"{file.name.partition('-')[0].replace('_', '-')}{extra} @ {file.as_uri()}"
    version: Version | None = parse_pins(stack.name).get(TF_NIGHTLY)
    if version is None:
        return locks.this_machine(stack.backend).framework(stack.framework)
    distribution = distribution.replace(TENSORFLOW, TF_NIGHTLY)
    # The CPU build is published only on some nights.
    if distribution.endswith("-cpu") and not _is_published(distribution, version):
        distribution = TF_NIGHTLY
    return f"{distribution}=={version}"


def _is_published(distribution: str, version: Version) -> bool:
    try:
        return version in index.releases(distribution, installable=True)
    except StackError:
        return False


def _keras_wheel(stack: Stack) -> Path:
    """The wheel of a Keras commit or work tree. It is built once, by Keras's own packaging, and then cached."""
    folder = cache_dir() / "builds" / stack.name
    with shared_turn(), locked(Path(f"{folder}.lock")):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
                source, built = Path(temporary, "source"), Path(temporary, "built")
                source.mkdir()
                _export_source(stack, source)
                if (source / KERAS).is_dir() and not (source / KERAS / "src").is_dir():
                    raise StackError(f"{stack.name} is older than Keras 3.3, when only a release script made its API")
                options: list[str | Path] = ["--wheel", "--no-sources", "--python", sys.executable, "--out-dir", built]
                run_uv(["build", *options, source], folder=Path(temporary), failure=f"cannot build {stack.name}")
                built.replace(folder)
    if found := next(folder.glob(f"{KERAS}-*.whl"), None):
        return found
    raise StackError(f"{stack.name} is not Keras: it builds {', '.join(each.name for each in folder.glob('*.whl'))}")


def _export_source(stack: Stack, folder: Path) -> None:
    """Copies the files of the stack's commit or work tree into `folder`."""
    assert stack.source and stack.commit
    repository = Repository(stack.source, fetch=False)
    if stack.track != WORK_TREE:
        repository.export(repository.resolve(stack.commit.hash), folder)
        return
    files = repository.work_files()
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(repository.folder / file, folder / file)
    if not stack.name.endswith(commits.digest_of(folder, files)):
        raise StackError(f"{repository} has changed since it was {stack.name}; name the folder to measure it as it is")
