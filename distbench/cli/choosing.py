"""Works out a command's inputs. Its options take precedence over [tool.distbench], and that over asv.conf.json."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from distbench.asv.project import Project, find_project
from distbench.core.tiers import Tier
from distbench.judge.policy import Policy
from distbench.project.cases import Selection
from distbench.project.settings import read_settings
from distbench.project.suite import Suite

if TYPE_CHECKING:
    from distbench.stacks.finder import Finder


@dataclass(frozen=True)
class ProjectInputs:
    """What a command works on: the project, its workloads and cases, and the upgrade policy."""

    project: Project
    suite: Suite
    selection: Selection
    policy: Policy


@dataclass(frozen=True)
class CommandInputs(ProjectInputs):
    """Adds the source of stacks, which is slow to import and which `advise` mostly does without."""

    finder: "Finder"


def resolve_project(
    workloads: list[Path] | None,
    cases: list[str] | None,
    tier: Tier | None = None,
    *,
    results: Path | None,
    laws: bool = False,
) -> ProjectInputs:
    """Combines a command's options with the project's settings.

    The cases in the settings refer to the workloads in the settings, so --workload overrides both.
    """
    project, settings = find_project(results), read_settings()
    suite = replace(Suite.of(workloads or settings.workloads, project.benchmarks), laws=laws or settings.laws)
    selection = Selection(cases or (() if workloads else settings.cases), tier or settings.tier)
    return ProjectInputs(project, suite, selection, Policy.of(settings))


def resolve_inputs(
    workloads: list[Path] | None,
    cases: list[str] | None = None,
    tier: Tier | None = None,
    *,
    results: Path | None = None,
    repo: str | None = None,
    laws: bool = False,
) -> CommandInputs:
    found = resolve_project(workloads, cases, tier, results=results, laws=laws)
    finder = found.project.finder(repo, found.suite)
    return CommandInputs(found.project, found.suite, found.selection, found.policy, finder)
