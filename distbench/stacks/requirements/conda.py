"""Reads conda's environment.yml."""

import re

import yaml

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, TF_KERAS
from distbench.stacks.locks import distribution_of, is_tensorflow
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements
from distbench.stacks.requirements.pip import read_line

# Only TensorFlow and these conda packages are read. Any other name may mean different software to conda and to pip.
_SAME_ON_THE_INDEX = (KERAS, TF_KERAS, "numpy", "h5py", "ml-dtypes", "optree")


def read_environment(file: File, requirements: Requirements) -> None:
    """Adds the packages of a conda environment file to `requirements`, including those of its pip section."""
    try:
        data = yaml.safe_load(file.read())
    except (yaml.YAMLError, ValueError) as error:
        raise StackError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    for entry in (data or {}).get("dependencies") or []:
        if isinstance(entry, dict):
            for line in entry.get("pip") or []:
                read_line(line.strip(), file, f"{file}, under pip", requirements)
            continue
        spec = entry.rpartition("::")[2].strip()
        name = distribution_of(spec)
        if is_tensorflow(name) or name in _SAME_ON_THE_INDEX:
            requirements.add(name + _specifiers(re.sub(r"^[\w.-]+", "", spec)), str(file))
            if is_tensorflow(name):
                requirements.notes.append("the package index's builds stand in for conda's")


def _specifiers(text: str) -> str:
    """Translates a conda version spec into pip's specifiers.

    To conda, =2.18 means any 2.18.x, and a build's name may follow the version.
    """
    text = match[1] if (match := re.search(r"version=['\"]?([^'\"\]]+)", text)) else text.partition("[")[0]
    text = re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", text.strip()).partition(" ")[0]
    text = re.sub(r"(?<=[\w*])=.*", "", text).split("|")[-1]
    bounds = []
    for operator, version in re.findall(r"([<>=!~]*)(\d[\w.]*\*?)", text):
        has_patch = version.count(".") >= 2 and "*" not in version
        if "*" in version or (operator in ("", "=") and not has_patch):
            version = version.rstrip(".*") + (".*" if operator in ("", "=", "==", "!=") else "")
        bounds.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(bounds)
