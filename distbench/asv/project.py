"""The folder's asv settings and the machine's name, so that distbench and asv use one suite and one store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asv.config import Config
from asv.machine import Machine, MachineCollection
from asv.util import UserError

from distbench.asv.settings import SETTINGS
from distbench.core.errors import DistbenchError
from distbench.stacks.finder import Finder
from distbench.store.hardware import claim, name_apart
from distbench.system.machine import hardware
from distbench.system.paths import builtin_dir


@dataclass(frozen=True)
class Project:
    results: Path
    benchmarks: Path | None
    """None where the folder is no distbench project: the built-in workloads apply."""
    asv_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def benchmark_dir(self) -> Path:
        return self.benchmarks or builtin_dir()

    def finder(self, repository: str | None, requires: tuple[str, ...] = ()) -> Finder:
        """The repository that was given, or else asv's, if that is a real one."""
        asvs = self.asv_settings.get("repo")
        return Finder(repository or (asvs if asvs != SETTINGS["repo"] else None), requires=requires)


def find_project(results: Path | None = None) -> Project:
    if any(Path(f"asv.conf.{ending}").is_file() for ending in ("json", "jsonc")):
        try:
            conf = Config.load()
        except UserError as error:
            raise DistbenchError(str(error)) from None
        if conf.environment_type == "distbench":
            return Project(results or Path(conf.results_dir), Path(conf.benchmark_dir), vars(conf))
    return Project(results or Path("results"), None)


def machine_to_write(results: Path, asked: str | None, say: Callable[[str], None]) -> dict[str, str]:
    """Like `machine_facts`, under another name if this one has results from other hardware."""
    facts, here = machine_facts(asked), hardware()
    if (owner := claim(results / facts["machine"], here)) == here:
        return facts
    name = name_apart(facts["machine"], here)
    claim(results / name, here)
    say(f"{facts['machine']} has results from other hardware ({owner}), so those of this one ({here}) go to {name}")
    return machine_facts(name)


def machine_facts(name: str | None = None) -> dict[str, str]:
    """What `asv machine` stored, or else what it would."""
    name = name or Machine.get_unique_machine_name()
    try:
        return dict(MachineCollection.load(name))
    except UserError:
        return {**Machine.get_defaults(), "machine": name}
