"""A user's training script or saved model, which stands in for a workload."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from distbench.core.errors import WorkloadError
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.project import notebooks
from distbench.project.canonical import canonical
from distbench.project.data_files import named_files
from distbench.project.fit_calls import may_call_fit
from distbench.project.sources import MODEL_SUFFIXES, local_modules, locate_module
from distbench.system.digests import file_digest, text_digest

# A figure that doubles with each step needs about 130 steps of one epoch to become NaN.
DEFAULT_STEPS = 200
# A script may call fit() without end, as a search for hyperparameters does. It is stopped at this many.
MOST_FITS = 10

WEIGHTS_SUFFIX = ".weights.h5"

USE_A_WORKLOAD = (
    "distbench takes a script's training from its call of Keras's `fit`. For a custom training loop, write a "
    "subclass of `distbench.Workload` with a `loop_step` (`distbench init NEW-FOLDER` writes one to start from), and "
    "pass it as --workload"
)


@dataclass(frozen=True)
class Program:
    """A script with its command line, a saved model, or a saved model with the script that it belongs to."""

    file: Path
    """The script, or the saved model if there is no script."""
    folder: Path
    """The working folder in which the script runs."""
    arguments: tuple[str, ...] = ()
    module: str = ""
    """The script's dotted name, if it is run as with `python -m`."""
    steps: int = DEFAULT_STEPS
    """The most steps that one training takes."""
    strategies: tuple[str, ...] = ("mirrored-2",)
    model: Path | None = None
    data: Path | None = None
    """An .npz file with the examples for the saved model."""

    @property
    def has_script(self) -> bool:
        return self.file != self.model

    @property
    def name(self) -> str:
        """The name of its first workload."""
        if self.model:
            return Path(self.model.name.removesuffix(".h5")).stem if self.has_only_weights else self.model.stem
        return self.file.parent.name if self.file.stem == "__main__" else self.file.stem

    @property
    def has_only_weights(self) -> bool:
        return bool(self.model and self.model.name.endswith(WEIGHTS_SUFFIX))

    def name_of_fit(self, number: int) -> str:
        """The name of the workload for the script's call of fit() with this number, counted from 1."""
        return self.name if number == 1 else f"{self.name}.fit{number}"

    def number_of_fit(self, workload: str) -> int:
        return int(workload.removeprefix(self.name).removeprefix(".fit") or 1)

    def version(self, workload: str, method_version: str) -> str:
        """Changes with the code, the arguments, the files that either names, and the number of steps."""
        modules = list(local_modules(self.file))
        named = [self.folder / each.rpartition("=")[2] for each in self.arguments]
        named += [each for tree, folder in modules for each in named_files(tree, folder)]
        files = filter(os.path.isfile, [*named, *filter(None, [self.model, self.data])])
        code = sorted(canonical(tree) for tree, _ in modules)
        return text_digest(
            [method_version, workload, str(self.steps), *self.arguments, *code, *sorted(set(map(file_digest, files)))]
        )


def script_from(command: str, folder: Path) -> Program:
    """Parses a command such as `train.py --epochs 3` or `-m package.module`, as it would be typed in `folder`."""
    try:
        words = [command] if os.path.isfile(folder / command) else shlex.split(command)  # noqa: PTH113
    except ValueError as error:
        raise WorkloadError(f"the script {command!r} cannot be split into words: {str(error).lower()}") from None
    if words and re.fullmatch(r"\w+=.*", words[0]):
        raise WorkloadError(f"the script {command!r} begins with a variable; set that in distbench's environment")
    if words and re.fullmatch(r"python[\d.]*", Path(words[0]).name):
        words = list(itertools.dropwhile(lambda word: word in ("-u", "-B"), words[1:]))
    if words in ([], ["-m"]):
        raise WorkloadError('name a script as in "train.py --epochs 3", "-m package.module" or "train.ipynb"')
    program = _module(words[1], words[2:], folder) if words[0] == "-m" else _file(words[0], words[1:], folder)
    if not may_call_fit(tree for tree, _ in local_modules(program.file)):
        raise WorkloadError(f"{program.file.name} never calls `fit`. {USE_A_WORKLOAD}")
    return program


def _module(name: str, arguments: Sequence[str], folder: Path) -> Program:
    for module in (f"{name}.__main__", name):
        file = locate_module(module, 0, folder, [folder, folder])
        if file and file.name != "__init__.py":
            return Program(file.resolve(), folder, tuple(arguments), module)
    raise WorkloadError(f"there is no module {name} to run in {folder}, in its src/ or in a folder that it declares")


def _file(name: str, arguments: Sequence[str], folder: Path) -> Program:
    file = _existing(folder / os.path.expanduser(name), "script")  # noqa: PTH111
    if file.suffix in (*MODEL_SUFFIXES, ".sh"):
        raise WorkloadError(f"{name} is not a Python script or a notebook; a saved model belongs after --model")
    # Jupyter runs a notebook in the notebook's own folder.
    return Program(file, file.parent if file.suffix == notebooks.SUFFIX else folder, tuple(arguments))


def _existing(path: Path, what: str) -> Path:
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises for a name that is too long)
        raise WorkloadError(f"the {what} {path} {'is a folder' if os.path.isdir(path) else 'does not exist'}")  # noqa: PTH112
    return path.resolve()


def saved_model(model: Path, data: Path | None, scripts: Sequence[Program]) -> Program:
    """The program for a saved model. The first script supplies its own classes, and its data unless there is `data`."""
    if (model / "saved_model.pb").exists():
        raise WorkloadError(f"{model} is a SavedModel, which Keras 3 cannot train; save it as .keras or .h5")
    model, data = _existing(model, "saved model"), data and _existing(data, "data file")
    if model.suffix not in MODEL_SUFFIXES:
        raise WorkloadError(f"the saved model {model.name} must end in {', '.join(MODEL_SUFFIXES)} or {WEIGHTS_SUFFIX}")
    if data and data.suffix != ".npz":
        raise WorkloadError(f"the data file {data.name} must be an .npz file, as from np.savez(file, x=x, y=y)")
    program = replace(scripts[0] if scripts else Program(model, Path.cwd()), model=model, data=data, strategies=())
    if program.has_only_weights and not scripts:
        raise WorkloadError(f"{model.name} holds only weights; add the --script that builds their model")
    if any(each.name == program.name for each in scripts):
        raise WorkloadError(f"{model.name} and the script would both have cases named {program.name}; rename one")
    return program


def with_options(programs: Sequence[Program], steps: int | None, strategies: Sequence[str]) -> tuple[Program, ...]:
    """Applies --steps and --strategy, as far as they are given."""
    for each in strategies:
        parse_strategy(each)
    others = tuple(each for each in strategies if each != SINGLE)
    return tuple(
        replace(each, steps=steps or each.steps, strategies=others if strategies else each.strategies)
        for each in dict.fromkeys(programs)
    )
