"""Reads conda's environment.yml. Its packages are taken from the package index, where they have builds there."""

import re

import yaml

from distbench.core.errors import StackError
from distbench.core.stack_names import FRAMEWORKS, JAX, TENSORFLOW
from distbench.stacks.locks import is_framework
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Package, Requirements, package_name
from distbench.stacks.requirements.pip import logical_lines, read_line
from distbench.stacks.requirements.ranges import Range

# CHANNEL::NAME VERSION BUILD, in which = may take the place of each space, and [version=…] may follow.
_SPEC = re.compile(r"(?:.*::)?(?P<name>\w[\w.-]*)\s*(?P<rest>[^\[]*)(?:\[(?P<fields>.*)\])?")
_BOUND = re.compile(r"(?P<operator>[<>=!~]*)(?P<version>[^*]*?)(?P<star>\.?\*)*")

_NAMES_ON_THE_INDEX = {
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
    "tensorflow-base": TENSORFLOW,
}

# To conda these are native libraries and tools. On the index the same names are other software, or do not exist.
_NATIVE = re.compile(
    r"lib(?!rosa|cst).*|cuda.*|cudnn|nccl|blosc|brotli|flatbuffers|graphviz|lz4|snappy|tzdata|xxhash|yaml|zstd"
)

# Apple's tensorflow-deps X.Y holds the dependencies of TensorFlow X.Y.
_TENSORFLOW_DEPENDENCIES = "tensorflow-deps"


def read_environment(file: File, requirements: Requirements) -> None:
    """Adds the packages of a conda environment file to `requirements`, including those of its pip section."""
    try:
        data = yaml.safe_load(file.read()) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise StackError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    for entry in data.get("dependencies") or []:
        if not isinstance(entry, dict):
            _read_spec(entry.strip(), str(file), requirements)
            continue
        for _, line in logical_lines("\n".join(entry.get("pip") or [])):
            read_line(line, file, f"{file}, under pip", requirements)
        for key in entry.keys() - {"pip"}:
            requirements.leave_out(f"`{key}: {entry[key]}`", str(file))
    if variables := data.get("variables"):
        requirements.leave_out(f"the variables {', '.join(variables)}", str(file))


def _read_spec(text: str, where: str, requirements: Requirements) -> None:
    if not (spec := _SPEC.fullmatch(text)):
        raise StackError(f"{where}: {text!r} is not a conda package")
    conda_name = spec["name"].lower()
    name = package_name(_NAMES_ON_THE_INDEX.get(conda_name, conda_name))
    field = re.search(r"""version\s*=\s*(?:'([^']*)'|"([^"]*)"|([^,\s]*))""", spec["fields"] or "")
    written = field[field.lastindex or 0] if field else spec["rest"]
    try:
        # OpenCV's versions on the index have a fourth number.
        versions = _range(written, exact_from=4 if name in ("python", "opencv-python") else 3)
    except ValueError:
        if is_framework(name) or name in ("python", JAX, _TENSORFLOW_DEPENDENCIES):
            raise StackError(f"{where}: {text!r} has no range of versions that distbench can read") from None
        versions = None
    if versions is None or _NATIVE.fullmatch(conda_name):
        requirements.add([Package(f"conda's {text}", where, url="")])
    elif name == "python":
        requirements.bound_python(versions, where)
    elif name == _TENSORFLOW_DEPENDENCIES:
        minor = Range.any_of([f"=={versions.pin.major}.{versions.pin.minor}.*"]) if versions.pin else versions
        requirements.add([Package(TENSORFLOW, where, minor)], as_constraints=True)
    else:
        requirements.add([Package(name, where, versions)])
        if name in FRAMEWORKS:
            requirements.notes.append("the package index's builds stand in for conda's")


def _range(text: str, exact_from: int) -> Range:
    """Translates what follows a package's name. One that has no form in pip's syntax raises a ValueError.

    To conda, =2.18 means any 2.18.x. A version with `exact_from` numbers or more is taken as exact.
    """
    versions = re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", text.strip()).partition(" ")[0]
    without_build = re.sub(r"(?<=[\w*])=.*", "", versions)
    alternatives = (alternative.split(",") for alternative in without_build.split("|"))
    return Range.any_of([",".join(_specifier(each, exact_from) for each in bounds) for bounds in alternatives])


def _specifier(text: str, exact_from: int) -> str:
    if not (bound := _BOUND.fullmatch(text)) or (bound["operator"] not in ("", "=", "==") and not bound["version"]):
        raise ValueError(text)
    operator, version = bound["operator"], bound["version"]
    is_short = operator in ("", "=") and version.count(".") + 1 < exact_from and version.replace(".", "").isdigit()
    operator = "==" if operator in ("", "=") else operator
    is_series = operator in ("==", "!=") and (bound["star"] or is_short)
    return f"{operator}{version}{'.*' if is_series else ''}" if version else ""
