"""Reads the working folder's asv settings and the machine's name, so distbench and asv share workloads and results.

asv and the stack finder are slow to import, and `advise` needs neither outside a project, so they are imported late.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distbench.asv.settings import SETTINGS
from distbench.core.errors import DistbenchError
from distbench.project.suite import Suite
from distbench.store.hardware import claim, hardware_of, name_for
from distbench.system.machine import hardware
from distbench.system.paths import builtin_dir

if TYPE_CHECKING:
    from distbench.stacks.finder import Finder


@dataclass(frozen=True)
class Project:
    """Where the working folder keeps its results and workloads, according to its asv.conf.json."""

    results: Path
    benchmarks: Path | None
    """None if the folder is not a distbench project, in which case the built-in workloads apply."""
    asv_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def benchmark_dir(self) -> Path:
        return self.benchmarks or builtin_dir()

    def finder(self, repository: str | None, suite: Suite | None = None) -> "Finder":
        """A stack finder for the given Keras repository, or else for the one that asv.conf.json names, if any."""
        from distbench.stacks.finder import Finder
        from distbench.stacks.needed import Needs

        needs = Needs(suite.requires(), suite.imports(), suite.files) if suite else None
        configured = self.asv_settings.get("repo")
        return Finder(repository or (configured if configured != SETTINGS["repo"] else None), needs=needs)


def find_project(results: Path | None = None) -> Project:
    """Reads asv.conf.json if it is set up for distbench, or else uses defaults. `results` overrides its folder."""
    if any(Path(f"asv.conf.{ending}").is_file() for ending in ("json", "jsonc")):
        from asv.config import Config
        from asv.util import UserError

        try:
            conf = Config.load()
        except UserError as error:
            raise DistbenchError(str(error)) from None
        if conf.environment_type == "distbench":
            return Project(results or Path(conf.results_dir), Path(conf.benchmark_dir), vars(conf))
    return Project(results or Path("results"), None)


def machine_to_write(results: Path, requested_name: str | None, say: Callable[[str], None]) -> dict[str, str]:
    """Claims a machine folder for this hardware, and returns the description under which to store new results.

    If the usual name already holds results from other hardware, a hash of this hardware is added to the name.
    """
    facts, here = machine_facts(requested_name), hardware()
    name = name_for(facts["machine"], here, lambda each: claim(results / each, here).fits(here))
    if name == facts["machine"]:
        return facts
    owner = hardware_of(results / facts["machine"])
    say(f"{facts['machine']} has results from other hardware ({owner}), so those of this one ({here}) go to {name}")
    return machine_facts(name)


def machine_facts(name: str | None = None) -> dict[str, str]:
    """The description of a machine that `asv machine` stored, or else the defaults that it would offer."""
    from asv.machine import Machine, MachineCollection
    from asv.util import UserError

    name = name or Machine.get_unique_machine_name()
    try:
        return dict(MachineCollection.load(name))
    except UserError:
        return {**Machine.get_defaults(), "machine": name}
