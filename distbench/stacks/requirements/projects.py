"""pyproject.toml, and the lock files of uv, Poetry and the standard."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from distbench.core.errors import StackError
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.model import Requirements, applies
from distbench.stacks.requirements.pip import read_requirements


def read_toml(file: File, requirements: Requirements) -> None:
    """Its content tells its kind, so a copy under another name works too."""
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
        markers = list(markers.values()) if isinstance(markers, dict) else markers  # Poetry's, by group
        if not any(_may_apply(each, where) for each in ([markers] if isinstance(markers, str) else markers)):
            continue
        source = package.get("source", {})
        published = not source or "registry" in source or source.get("type") == "legacy"
        if published and "version" in package and not package.keys() & {"vcs", "directory", "archive"}:
            requirements.add(f"{package['name']}=={package['version']}", where)
        else:
            requirements.add_unpublished(package["name"], where)


def _may_apply(marker: str, where: str) -> bool:
    """A lock may keep a package for an extra or a group. Any of them may be the one in use."""
    chosen = r"""(["'])[^"']*\1 (not )?in (extras|dependency_groups)|extra [=!]= (["'])[^"']*\4"""
    return applies(re.sub(chosen, "python_version != '0'", marker), where)


def _read_project(data: dict[str, Any], file: File, requirements: Requirements) -> None:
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
        alone, where = Requirements(), f"{file}, group {name}"
        texts = [each for each in texts if isinstance(each, str)]
        for text in texts:
            alone.add(text, where)
        for text in texts if alone.has_tensorflow else ():
            requirements.add(text, where)
    for text in uv.get("constraint-dependencies", []):
        requirements.add(text, f"{file}, constraint-dependencies")
    for text in uv.get("override-dependencies", []):
        alone = Requirements()
        alone.add(text, f"{file}, override-dependencies")
        requirements.specifiers |= alone.specifiers
    for name, source in uv.get("sources", {}).items():
        if any("index" not in each for each in (source if isinstance(source, list) else [source])):
            requirements.add_unpublished(name, str(file))


def _from_poetry(dependencies: dict[str, Any]) -> Iterator[str]:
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
            yield f"{name}{version}" + f" ; {' and '.join(markers)}" * bool(markers)


def _poetry_range(text: str) -> str:
    """Of alternatives, the last is taken, which is usually the newest."""
    bounds = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", text.split("|")[-1]):
        if operator in ("^", "~"):
            numbers = [int(each) for each in re.findall(r"\d+", version)[:3]]
            first = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
            place = first if operator == "^" else min(1, len(numbers) - 1)
            bounds += [f">={version}", "<" + ".".join(map(str, [*numbers[:place], numbers[place] + 1]))]
        else:
            bounds.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(bounds)
