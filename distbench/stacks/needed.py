"""Chooses, among the packages that a project lists, those that its workloads need."""

from dataclasses import dataclass
from pathlib import Path

from distbench.core.errors import hide_credentials
from distbench.core.stack_names import TENSORFLOW
from distbench.project.imports import distribution_for
from distbench.stacks import locks
from distbench.stacks.index import is_usual_index
from distbench.stacks.local_packages import local_path
from distbench.stacks.requirements.model import Package, Requirements, package_name


@dataclass(frozen=True)
class Needs:
    """What the workloads need besides Keras and its framework."""

    requires: tuple[str, ...] = ()
    """The requirements that they state."""
    imports: tuple[str, ...] = ()
    """The modules that they import. These get a package only if a project's files list it."""
    files: tuple[Path, ...] = ()
    """Their files, whose code may choose the backend."""


def needed_packages(requirements: Requirements, needs: Needs) -> list[Package]:
    """The project's packages that the workloads import or require. A group that has a missing one is made to count.

    One that the project takes from an index of its own is left out, since this machine's index may have a stranger's
    package under the same name.
    """
    required = [package_name(locks.distribution_of(each)) for each in needs.requires]
    if requirements.asks_for(TENSORFLOW):  # Keras on JAX uses it for data if it is there.
        required.append(TENSORFLOW)
    for group, packages in list(requirements.groups.items()):
        in_group = {each.name: each for each in packages}
        missing = [each for each in needs.imports if not _provider(each, requirements.packages)]
        names = {*(_provider(each, in_group) for each in missing), *(set(required) - requirements.packages.keys())}
        if any(name in in_group and not requirements.is_framework(name) for name in filter(None, names)):
            requirements.use_group(group)
    found = []
    from_urls = {locks.distribution_of(each) for each in needs.requires if "@" in each}
    for name in dict.fromkeys([*required, *(_provider(each, requirements.packages) for each in needs.imports)]):
        package = requirements.packages.get(name or "")
        if not package or requirements.is_framework(package.name) or package.url == "" or name in from_urls:
            continue
        index = package.index or requirements.index
        if package.url or name in required or not index or is_usual_index(index):
            found.append(package)
        else:
            requirements.withheld[package.name] = hide_credentials(index)
    return found


def _provider(module: str, packages: dict[str, Package]) -> str | None:
    """The package that has a module. One that is in a folder is searched for it, since its name may be any."""
    top = module.partition(".")[0]
    places = (f"{top}/__init__.py", f"src/{top}/__init__.py", f"src/{top}.py")
    folders = ((name, local_path(each.url or "")) for name, each in packages.items())
    holders = (name for name, folder in folders if folder and any((folder / place).is_file() for place in places))
    return distribution_for(module, packages) or next(holders, None)
