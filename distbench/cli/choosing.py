"""What a command works on. Its options come first, then [tool.distbench], then asv.conf.json."""

import sys
from dataclasses import dataclass
from pathlib import Path

from distbench.asv.project import Project, find_project, machine_facts
from distbench.core.errors import DistbenchError
from distbench.core.tiers import Tier
from distbench.judge.policy import Policy
from distbench.project.cases import Selection
from distbench.project.settings import read_settings
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.store.hardware import name_for
from distbench.store.store import Store, machines, no_records
from distbench.system.machine import hardware


@dataclass(frozen=True)
class Chosen:
    project: Project
    suite: Suite
    selection: Selection
    finder: Finder
    policy: Policy


def choose(
    workloads: list[Path] | None,
    cases: list[str] | None = None,
    tier: Tier | None = None,
    *,
    results: Path | None = None,
    repo: str | None = None,
) -> Chosen:
    """The settings' cases are those of the settings' workloads, so --workload sets them aside too."""
    project, settings = find_project(results), read_settings()
    suite = Suite.of(workloads or settings.workloads, project.benchmarks)
    selection = Selection(cases or (() if workloads else settings.cases), tier or settings.tier)
    return Chosen(project, suite, selection, project.finder(repo, suite.requires()), Policy.of(settings))


def machine_to_read(results: Path, asked: str | None, *, any_will_do: bool = False) -> str:
    measured, name = machines(results), machine_facts(asked)["machine"]
    if not measured:
        raise no_records(results)
    if asked is None and (own := name_for(results, name, hardware())) in measured:
        return own
    if name in measured:
        return name
    if asked is None and len(measured) == 1:
        return measured[0]
    if asked is None and any_will_do:
        fullest = max(measured, key=lambda each: len(Store(results, each).stacks()))
        others = ", ".join(each for each in measured if each != fullest)
        print(f"distbench: these are the results of {fullest}; --machine takes {others} too", file=sys.stderr)
        return fullest
    raise DistbenchError(f"{results} has no records from {name}; give --machine one of: {', '.join(measured)}")
