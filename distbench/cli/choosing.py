"""Works out a command's inputs. Its options take precedence over [tool.distbench], and that over asv.conf.json."""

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
from distbench.store.hardware import machine_name_for
from distbench.store.store import Store, machines, no_records
from distbench.system.machine import hardware


@dataclass(frozen=True)
class CommandInputs:
    """What a command works on: the project, its workloads and cases, the source of stacks, and the upgrade policy."""

    project: Project
    suite: Suite
    selection: Selection
    finder: Finder
    policy: Policy


def resolve_inputs(
    workloads: list[Path] | None,
    cases: list[str] | None = None,
    tier: Tier | None = None,
    *,
    results: Path | None = None,
    repo: str | None = None,
) -> CommandInputs:
    """Combines a command's options with the project's settings.

    The cases in the settings refer to the workloads in the settings, so --workload overrides both.
    """
    project, settings = find_project(results), read_settings()
    suite = Suite.of(workloads or settings.workloads, project.benchmarks)
    selection = Selection(cases or (() if workloads else settings.cases), tier or settings.tier)
    return CommandInputs(project, suite, selection, project.finder(repo, suite.requires()), Policy.of(settings))


def machine_to_read(results: Path, requested_name: str | None, *, any_will_do: bool = False) -> str:
    """Chooses the machine whose results a command reads.

    It is the requested one. Without a request it is this machine, or else the only one that has records. Failing that,
    `any_will_do` picks the machine with the most stacks instead of raising an error.
    """
    measured, name = machines(results), machine_facts(requested_name)["machine"]
    if not measured:
        raise no_records(results)
    if requested_name is None and (own := machine_name_for(results, name, hardware())) in measured:
        return own
    if name in measured:
        return name
    if requested_name is None and len(measured) == 1:
        return measured[0]
    if requested_name is None and any_will_do:
        fullest = max(measured, key=lambda each: len(Store(results, each).stacks()))
        others = ", ".join(each for each in measured if each != fullest)
        print(f"distbench: these are the results of {fullest}; --machine takes {others} too", file=sys.stderr)
        return fullest
    raise DistbenchError(f"{results} has no records from {name}; give --machine one of: {', '.join(measured)}")
