"""Reads pyproject.toml, uv.lock, poetry.lock and the standard pylock.toml."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from distbench.core.errors import StackError
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements, applies
from distbench.stacks.requirements.pip import read_requirements


def read_toml(file: File, requirements: Requirements) -> None:
    """Adds a project file or a lock file. Its content says which it is, so a copy under another name works too."""
    try:
        data = tomllib.loads(file.read())
    except tomllib.TOMLDecodeError as error:
        raise StackError(f"{file} is not valid TOML: {error}") from None
    if "package" in data or "packages" in data:
        _read_lock(data.get("package") or data.get("packages") or [], str(file), requirements)
    else:
        _read_project(data, file, requirements)


def _read_lock(packages: list[dict[str, Any]], where: str, requirements: Requirements) -> None:
    for package in packages:
        markers = package.get("resolution-markers") or package.get("markers") or package.get("marker") or ""
        markers = list(markers.values()) if isinstance(markers, dict) else markers  # Poetry keys them by group.
        if not any(_may_apply(each, where) for each in ([markers] if isinstance(markers, str) else markers)):
            continue
        source = package.get("source", {})
        published = not source or "registry" in source or source.get("type") == "legacy"
        if published and "version" in package and not package.keys() & {"vcs", "directory", "archive"}:
            requirements.add(f"{package['name']}=={package['version']}", where)
        else:
            requirements.add_unpublished(package["name"], where)


def _may_apply(marker: str, where: str) -> bool:
    """Whether a marker holds on this machine, taking every condition on an extra or a group as true.

    A lock may hold a package only for one extra or group, and any of them may be the one in use.
    """
    extra_or_group = r"""(["'])[^"']*\1 (not )?in (extras|dependency_groups)|extra [=!]= (["'])[^"']*\4"""
    return applies(re.sub(extra_or_group, "python_version != '0'", marker), where)


def _read_project(data: dict[str, Any], file: File, requirements: Requirements) -> None:
    """Adds the dependencies in a pyproject.toml, including those in the tables of Poetry, setuptools and uv.

    If the main dependencies lack TensorFlow, each extra or group that has it is added too.
    """
    project, tool = data.get("project", {}), data.get("tool", {})
    poetry, uv = tool.get("poetry", {}), tool.get("uv", {})
    for text in [*project.get("dependencies", []), *_from_poetry(poetry.get("dependencies", {}))]:
        requirements.add(text, str(file))
    names = tool.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
    for name in [names] if isinstance(names, str) else names:
        read_requirements(file.beside(name), requirements)
    groups = {**project.get("optional-dependencies", {}), **data.get("dependency-groups", {})}
    groups |= {name: list(_from_poetry(each.get("dependencies", {}))) for name, each in poetry.get("group", {}).items()}
    for name, texts in groups.items() if not requirements.has_tensorflow else ():
        separate, where = Requirements(), f"{file}, group {name}"
        texts = [each for each in texts if isinstance(each, str)]
        for text in texts:
            separate.add(text, where)
        for text in texts if separate.has_tensorflow else ():
            requirements.add(text, where)
    for text in uv.get("constraint-dependencies", []):
        requirements.add(text, f"{file}, constraint-dependencies")
    for text in uv.get("override-dependencies", []):
        separate = Requirements()
        separate.add(text, f"{file}, override-dependencies")
        requirements.specifiers |= separate.specifiers
    for name, source in uv.get("sources", {}).items():
        if any("index" not in each for each in (source if isinstance(source, list) else [source])):
            requirements.add_unpublished(name, str(file))


def _from_poetry(dependencies: dict[str, Any]) -> Iterator[str]:
    """Translates a table of Poetry's dependencies into requirements in pip's syntax."""
    for name, given in dependencies.items():
        for entry in (given if isinstance(given, list) else [given]) if name != "python" else ():
            entry = {"version": entry} if isinstance(entry, str) else entry
            markers = [f"({entry['markers']})"] if "markers" in entry else []
            markers += [f"sys_platform == '{entry['platform']}'"] if "platform" in entry else []
            for bound in filter(None, _poetry_range(entry.get("python", "")).split(",")):
                markers.append(re.sub(r"(\D+)(.*)", r"python_full_version \1 '\2'", bound))
            version = (
                " @ file:elsewhere"
                if entry.keys() & {"git", "path", "url"}
                else _poetry_range(entry.get("version", ""))
            )
            yield f"{name}{version}" + (f" ; {' and '.join(markers)}" if markers else "")


def _poetry_range(text: str) -> str:
    """Translates a Poetry version constraint, such as ^2.18, into pip's specifiers.

    Of several alternatives the last is taken, since it is usually the newest.
    """
    bounds = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", text.split("|")[-1]):
        if operator in ("^", "~"):
            numbers = [int(each) for each in re.findall(r"\d+", version)[:3]]
            first_nonzero = next((position for position, number in enumerate(numbers) if number), len(numbers) - 1)
            position = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            bounds += [f">={version}", "<" + ".".join(map(str, [*numbers[:position], numbers[position] + 1]))]
        else:
            bounds.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(bounds)
