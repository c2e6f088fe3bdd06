"""The requirements that a project's files state, as far as they apply to this machine."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from distbench.core.errors import StackError, hide_credentials
from distbench.core.stack_names import FIRST_RELEASE, JAX, KERAS, TENSORFLOW, TF_KERAS, TF_NIGHTLY
from distbench.stacks.locks import is_framework, is_tensorflow
from distbench.stacks.pythons import HOST
from distbench.stacks.requirements.ranges import Range

JAXLIB = "jaxlib"


def package_name(name: str) -> str:
    """The canonical name, under which all builds of TensorFlow are one package, and all its nightly builds another."""
    name = canonicalize_name(name)
    return (TF_NIGHTLY if name.startswith(TF_NIGHTLY) else TENSORFLOW) if is_tensorflow(name) else name


@dataclass(frozen=True)
class Package:
    """What a project's files say about one package."""

    name: str
    where: str
    """The file and line, for messages."""
    versions: Range = field(default_factory=Range)
    extras: frozenset[str] = frozenset()
    url: str | None = None
    """The repository, archive or folder from which it comes, if not from an index. It is empty if that is unknown."""
    index: str = ""
    """The address or name of the index to which the files tie it, if they do."""
    is_constraint: bool = False
    """Whether the files only limit its versions, and do not ask for it."""

    def __str__(self) -> str:
        return f"{self.name} @ {hide_credentials(self.url)}" if self.url else f"{self.name}{self.versions}"

    @property
    def name_with_extras(self) -> str:
        return f"{self.name}[{','.join(sorted(self.extras))}]" if self.extras else self.name

    @property
    def constraint(self) -> str:
        """What follows its name in pip's syntax. Alternatives have no such form, and are left out."""
        return f" @ {self.url}" if self.url else str(self.versions.specifiers)


@dataclass
class Requirements:
    """The packages that a project lists. The methods' `where` names the file or line for messages."""

    python: str = HOST
    """The Python for which markers are evaluated."""
    backend: str = TENSORFLOW
    """The framework on which the project's Keras is to run."""
    python_bound: Range = field(default_factory=Range)
    packages: dict[str, Package] = field(default_factory=dict)
    groups: dict[str, list[Package]] = field(default_factory=dict)
    """The extras and groups that do not count so far, by name."""
    unnamed: list[str] = field(default_factory=list)
    """The URLs and paths of the packages whose names only their builds would tell."""
    index: str = ""
    """The index that the files put in the place of the default one."""
    withheld: dict[str, str] = field(default_factory=dict)
    """The index of each package that a workload imports, but that this machine's index must not be asked for."""
    notes: list[str] = field(default_factory=list)
    """Remarks for the user on how the requirements were interpreted."""
    ignored: list[str] = field(default_factory=list)
    """Each thing in the files that has no effect on the stack, other than a package, with its place."""
    other_platforms: list[str] = field(default_factory=list)
    """A message for each requirement of a framework whose marker excludes this machine."""
    is_complete: bool = False
    """Whether the files list the dependencies of their packages too, as a lock does."""

    @property
    def has_tensorflow(self) -> bool:
        return TENSORFLOW in self.packages or TF_NIGHTLY in self.packages

    @property
    def has_jax(self) -> bool:
        return JAX in self.packages or JAXLIB in self.packages

    @property
    def has_framework(self) -> bool:
        """Whether the files name the framework of the project's backend."""
        return self.has_jax if self.backend == JAX else self.has_tensorflow

    def is_framework(self, name: str) -> bool:
        """Whether a package is Keras or the framework of the project's backend."""
        return is_framework(name, self.backend)

    @property
    def uses_keras_2(self) -> bool:
        """Whether the project trains with tf-keras. Beside Keras 3, it does so only if the environment says so."""
        if self.backend == JAX:
            return False
        if TF_KERAS not in self.packages or os.environ.get("TF_USE_LEGACY_KERAS") == "1":
            return TF_KERAS in self.packages
        return KERAS not in self.packages and self.asks_for(TF_KERAS)

    def asks_for(self, name: str) -> bool:
        """Whether the project requires a package. A constraint counts only if no framework has more than that."""
        has_requirement = any(
            (is_tensorflow(each.name) or each.name == JAX) and not each.is_constraint for each in self.packages.values()
        )
        return name in self.packages and not (self.packages[name].is_constraint and has_requirement)

    def versions(self, name: str) -> Range:
        return self.packages[name].versions if name in self.packages else Range()

    def framework_minors(self) -> list[str]:
        """The minor versions of the framework that the project allows and distbench runs, with those yet to come."""
        first, allowed = FIRST_RELEASE[self.backend], self.versions(self.backend)
        minors = (f"{first.major}.{minor}" for minor in range(first.minor, first.minor + 20))
        return [each for each in minors if allowed.allows_minor(each)]

    def applies(self, marker: object, where: str) -> bool:
        """Whether an environment marker holds on this machine, with the project's Python. An empty one always does."""
        full_version = platform.python_version() if self.python == HOST else f"{self.python}.9"
        environment = {"python_version": self.python, "python_full_version": full_version}
        try:
            return not marker or Marker(str(marker)).evaluate(environment)
        except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
            reason = str(error).splitlines()[0]
            raise StackError(f"{where}: the marker {marker!r} cannot be evaluated: {reason}") from None

    def parse(self, texts: Iterable[str], where: str) -> list[Package]:
        """The packages of these requirements in pip's syntax, without those whose markers exclude this machine."""
        if isinstance(texts, str):
            raise StackError(f"{where}: {hide_credentials(texts)!r} must be in a list")
        found = []
        for text in texts:
            try:
                requirement = Requirement(text)
            except InvalidRequirement as error:
                reason = str(error).splitlines()[0]
                raise StackError(f"{where}: {hide_credentials(text)!r} is not a requirement: {reason}") from None
            name, versions = package_name(requirement.name), Range(requirement.specifier)
            if self.applies(requirement.marker, where):
                found.append(Package(name, where, versions, frozenset(requirement.extras), requirement.url))
            elif name in (TENSORFLOW, JAX):
                self.other_platforms.append(f"{where} has it only for {requirement.marker}")
        return found

    def add(self, packages: Iterable[Package], *, as_constraints: bool = False) -> None:
        """Adds what the files say about these packages. A conflict with an exact pin is an error."""
        for package in packages:
            if package.url is not None and is_framework(package.name):
                raise StackError(
                    f"{package.where} takes {package.name} from a URL or path; give that as a stack, "
                    "REPOSITORY@COMMIT or a wheel"
                )
            package = replace(package, is_constraint=True) if as_constraints else package
            self.packages[package.name] = _combined(self.packages.get(package.name, package), package)

    def use_group(self, name: str) -> None:
        """Makes an extra or a group count."""
        self.add(self.groups.pop(name))
        self.notes.append(f"its group {name} counts")

    def bound_python(self, bound: Range | str, where: str) -> None:
        """Limits the project's Python to a range, which may be a text in pip's syntax."""
        try:
            self.python_bound &= Range(SpecifierSet(bound)) if isinstance(bound, str) else bound
        except InvalidSpecifier:
            raise StackError(f"{where}: {bound!r} is not a range of Python versions") from None

    def leave_out(self, what: str, where: str) -> None:
        """Notes that something in a file has no effect on the stack."""
        self.ignored.append(f"{what} ({where})")


def _combined(earlier: Package, later: Package) -> Package:
    both = earlier.versions & later.versions
    if (both.pin and not both.allows(both.pin)) or (earlier.url and later.url and earlier.url != later.url):
        other = f"{earlier} at {earlier.where}, and " if earlier is not later else ""
        raise StackError(f"two different pins of {later.name}: {other}{later} at {later.where}")
    return Package(
        later.name,
        later.where if later.versions or later.url else earlier.where,
        both,
        earlier.extras | later.extras,
        earlier.url if later.url is None else later.url,
        later.index or earlier.index,
        earlier.is_constraint and later.is_constraint,
    )
