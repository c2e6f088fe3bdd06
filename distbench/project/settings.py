"""Reads and validates the [tool.distbench] table of the nearest pyproject.toml."""

import difflib
import json
import math
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import msgspec

from distbench.core.accepted import Accepted
from distbench.core.errors import DistbenchError
from distbench.core.findings import Difference, Kind, Verdict
from distbench.core.tiers import Tier
from distbench.project.sources import MOST_NESTING
from distbench.system.text import read_text

# What an accepted finding may name: the kind of a fault, its verdict, or a difference between two stacks.
_FAULTS = [each for each in Kind if each.verdict.is_fault]
_FINDINGS = list(dict.fromkeys(map(str, [*_FAULTS, *(each for each in Verdict if each.is_fault), *Difference])))

# How alike a table's name must be to "distbench" to count as a misspelling of it. This allows for one wrong letter.
_LEAST_RESEMBLANCE = 0.85


@dataclass(frozen=True)
class Settings:
    workloads: tuple[Path, ...] = ()
    scripts: tuple[str, ...] = ()
    model: Path | None = None
    data: Path | None = None
    steps: Annotated[int, msgspec.Meta(ge=1)] | None = None
    strategies: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    tier: Tier | None = None
    laws: bool = False
    slowdown_budget: float | None = None
    accepted: tuple[Accepted, ...] = ()


def settings_file() -> Path | None:
    """The first pyproject.toml from the working folder up to the repository's root."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (file := folder / "pyproject.toml").is_file():
            return file
        if (folder / ".git").exists():
            break
    return None


def read_settings() -> Settings:
    """Reads the `settings_file`, or returns the defaults."""
    if not (file := settings_file()):
        return Settings()
    try:
        return _parse_settings(_distbench_table(read_text(file)), file.parent)
    except RecursionError:
        raise DistbenchError(f"{file} is nested too deeply; keep to the limit of {MOST_NESTING} levels") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise DistbenchError(f"{file}, [tool.distbench]: {error}") from None


def with_scripts(file: Path, scripts: Sequence[str]) -> bytes:
    """The content of a pyproject.toml, which need not exist yet, with settings that name these scripts at its end."""
    content = file.read_bytes() if file.exists() else b""
    lines = [
        "[tool.distbench]",
        "scripts = [",
        *(f"    {json.dumps(each, ensure_ascii=False)}," for each in scripts),
        "]",
        "",
    ]
    newline = "\r\n" if b"\r\n" in content else "\n"
    gap = "" if not content else newline if content.endswith(b"\n") else 2 * newline
    extended = content + (gap + newline.join(lines)).encode()
    try:
        if "distbench" in tomllib.loads(content.decode("utf-8-sig")).get("tool", {}):
            raise DistbenchError(f"{file} already has [tool.distbench], so nothing was written")
        tomllib.loads(extended.decode("utf-8-sig"))
    except ValueError as error:
        raise DistbenchError(f"{file} is not valid TOML in UTF-8, so nothing was written: {error}") from None
    return extended


def _distbench_table(text: str) -> dict[str, Any]:
    """Extracts [tool.distbench] from a pyproject.toml. Invalid TOML is ignored if it never mentions distbench."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if "distbench" not in text:
            return {}
        raise ValueError(f"the file is not valid TOML: {error}") from None
    if misplaced := next(_misplaced_tables(document), None):
        raise ValueError(f"there is a [{misplaced}]; did you mean [tool.distbench]?")
    tools = msgspec.convert(document.get("tool", {}), dict[str, Any])
    return msgspec.convert(tools.get("distbench", {}), dict[str, Any])


def _misplaced_tables(document: dict[str, Any]) -> Iterator[str]:
    """The tables that were probably meant as [tool.distbench], even where that exists too.

    A dependency, a group or a script that is called distbench is no such table.
    """
    for name, value in document.items():
        if isinstance(value, dict) and _resembles_distbench(name.lower().removeprefix("tools").removeprefix("tool")):
            yield f'"{name}"' if "." in name else name
        elif isinstance(value, dict) and name != "dependency-groups":
            for inner, table in value.items():
                if isinstance(table, dict) and (name, inner) != ("tool", "distbench") and _resembles_distbench(inner):
                    yield f"{name}.{inner}"


def _resembles_distbench(name: str) -> bool:
    letters = re.sub(r"[\W_]", "", name.lower())
    return bool(difflib.get_close_matches(letters, ["distbench"], cutoff=_LEAST_RESEMBLANCE))


def _require_known(name: str, choices: Collection[str], what: str) -> None:
    """Raises ValueError if `name` is not among `choices`, and suggests the closest one."""
    if name not in choices:
        near = difflib.get_close_matches(name.lower(), choices, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"there are {', '.join(map(repr, choices))}"
        raise ValueError(f"unknown {what} {name!r}; {hint}")


def _checked_keys(table: dict[str, Any], kind: type) -> dict[str, Any]:
    """Checks a table's keys against the fields of the dataclass `kind`, and turns their dashes into underscores."""
    for key in table:
        _require_known(key.replace("_", "-"), [each.name.replace("_", "-") for each in fields(kind)], "key")
    return {key.replace("-", "_"): value for key, value in table.items()}


def _parse_settings(table: dict[str, Any], folder: Path) -> Settings:
    """Validates the table and converts it. Its paths are relative to `folder`."""
    values = _checked_keys(table, Settings)
    if isinstance(tier := values.get("tier"), str):
        _require_known(tier, [str(each) for each in Tier], "tier")
    if isinstance(values.get("scripts"), str):
        values["scripts"] = [values["scripts"]]
    if "slowdown_budget" in values:
        values["slowdown_budget"] = _parse_budget(values["slowdown_budget"])
    entries = msgspec.convert(values.get("accepted", []), list[dict[str, Any]])
    values["accepted"] = [_checked_keys(each, Accepted) for each in entries]
    settings = msgspec.convert(values, Settings, dec_hook=lambda _, name: folder / name)
    for entry in settings.accepted:
        _require_known(entry.finding, _FINDINGS, "finding")
        if not entry.reason.strip():
            raise ValueError(f"the accepted {entry} needs a reason")
    return settings


def _parse_budget(value: object) -> float:
    """Parses a percentage, or a fraction from 0 to 1. A bare 10 is refused: it could mean 10% or ten times as long."""
    if isinstance(value, str) and value.endswith("%") and value[:-1].strip().replace(".", "", 1).isdecimal():
        return float(value[:-1]) / 100
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value) and 0 <= value <= 1:
        return float(value)
    raise ValueError(f'slowdown-budget must be a percentage such as "10%", or a share from 0 to 1, not {value!r}')
