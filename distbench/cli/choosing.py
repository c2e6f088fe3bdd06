"""Works out a command's inputs. Its options take precedence over [tool.distbench], and that over asv.conf.json."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from distbench.asv.project import Project, find_project
from distbench.core.errors import WorkloadError
from distbench.core.tiers import Tier
from distbench.judge.policy import Policy
from distbench.project.cases import Selection
from distbench.project.programs import Program, saved_model, script_from, with_options
from distbench.project.settings import Settings, read_settings, settings_file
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


@dataclass(frozen=True)
class ProgramOptions:
    """The options that name a user's scripts or saved model, and say how to train them."""

    scripts: list[str] | None = None
    model: Path | None = None
    data: Path | None = None
    steps: int | None = None
    strategies: list[str] | None = None
    requires: list[str] | None = None

    @property
    def names_any(self) -> bool:
        return bool(self.scripts or self.model)


NO_PROGRAMS = ProgramOptions()


def _programs(given: ProgramOptions, settings: Settings, *, from_settings: bool) -> tuple[Program, ...]:
    folder = (from_settings and (file := settings_file()) and file.parent) or Path.cwd()
    named = settings if from_settings else given
    programs = [script_from(each, folder) for each in named.scripts or ()]
    if named.model:
        programs.append(saved_model(named.model, given.data or named.data, programs))
    elif given.data:
        raise WorkloadError("--data holds the examples for a saved model, so it needs --model")
    if not programs and (given.steps or given.strategies):
        option = "--steps" if given.steps else "--strategy"
        raise WorkloadError(f"{option} needs --script or --model; a Workload says that in its own class")
    return with_options(programs, given.steps or settings.steps, given.strategies or settings.strategies)


def resolve_project(
    workloads: list[Path] | None,
    cases: list[str] | None,
    tier: Tier | None = None,
    *,
    results: Path | None,
    laws: bool = False,
    programs: ProgramOptions = NO_PROGRAMS,
) -> ProjectInputs:
    """Combines a command's options with the project's settings.

    The cases in the settings refer to the workloads in the settings, so --workload, --script or --model overrides both.
    """
    project, settings = find_project(results), read_settings()
    from_settings = not (workloads or programs.names_any)
    files = settings.workloads if from_settings else workloads or ()
    suite = Suite.of(files, project.benchmarks, _programs(programs, settings, from_settings=from_settings))
    suite = replace(suite, laws=laws or settings.laws, packages=(*settings.requires, *(programs.requires or ())))
    selection = Selection(cases or (settings.cases if from_settings else ()), tier or settings.tier)
    return ProjectInputs(project, suite, selection, Policy.of(settings))


def resolve_inputs(
    workloads: list[Path] | None,
    cases: list[str] | None = None,
    tier: Tier | None = None,
    *,
    results: Path | None = None,
    repo: str | None = None,
    laws: bool = False,
    programs: ProgramOptions = NO_PROGRAMS,
) -> CommandInputs:
    found = resolve_project(workloads, cases, tier, results=results, laws=laws, programs=programs)
    finder = found.project.finder(repo, found.suite)
    return CommandInputs(found.project, found.suite, found.selection, found.policy, finder)
