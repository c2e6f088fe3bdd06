"""conda's environment.yml."""

import re

import yaml

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, TF_KERAS
from distbench.stacks.locks import distribution_of, is_tensorflow
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements
from distbench.stacks.requirements.pip import read_line

# Beside TensorFlow. Other names may mean other software to conda than to pip.
_SAME_ON_THE_INDEX = (KERAS, TF_KERAS, "numpy", "h5py", "ml-dtypes", "optree")


def read_environment(file: File, requirements: Requirements) -> None:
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
            requirements.notes += ["the package index's builds stand in for conda's"] * is_tensorflow(name)


def _specifiers(text: str) -> str:
    """To conda, =2.18 means any 2.18, and a build's name may follow the version."""
    text = match[1] if (match := re.search(r"version=['\"]?([^'\"\]]+)", text)) else text.partition("[")[0]
    text = re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", text.strip()).partition(" ")[0]
    text = re.sub(r"(?<=[\w*])=.*", "", text).split("|")[-1]
    bounds = []
    for operator, version in re.findall(r"([<>=!~]*)(\d[\w.]*\*?)", text):
        whole = version.count(".") >= 2 and "*" not in version
        if "*" in version or (operator in ("", "=") and not whole):
            version = version.rstrip(".*") + ".*" * (operator in ("", "=", "==", "!="))
        bounds.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(bounds)
