"""The requirements that a project's files state, as far as they apply to this machine."""

import os
from dataclasses import dataclass, field

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, KERAS_NIGHTLY, TENSORFLOW, TF_KERAS, TF_NIGHTLY
from distbench.stacks.locks import distribution_of, is_tensorflow


def pin_in(specifiers: SpecifierSet) -> Version | None:
    """The exact version that the specifiers demand, or None if they allow a range."""
    exact = (each.version for each in specifiers if each.operator in ("==", "===") and "*" not in each.version)
    try:
        return next(map(Version, exact), None)
    except InvalidVersion:
        return None


def applies(marker: object, where: str) -> bool:
    """Whether an environment marker holds on this machine. An empty marker always does."""
    try:
        return not marker or Marker(str(marker)).evaluate()
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
        raise StackError(f"{where}: the marker {marker!r} cannot be evaluated: {str(error).splitlines()[0]}") from None


def _package(name: str) -> str:
    """The canonical name, under which all builds of TensorFlow are one package, and all its nightly builds another."""
    name = canonicalize_name(name)
    return (TF_NIGHTLY if name.startswith(TF_NIGHTLY) else TENSORFLOW) if is_tensorflow(name) else name


@dataclass
class Requirements:
    """The versions that a project allows, by package. The methods' `where` names the file or line for messages."""

    specifiers: dict[str, SpecifierSet] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Remarks for the user on how the requirements were interpreted."""
    other_platforms: list[str] = field(default_factory=list)
    """A message for each requirement of TensorFlow whose marker excludes this machine."""
    _specified_at: dict[str, str] = field(default_factory=dict)

    @property
    def has_tensorflow(self) -> bool:
        return TENSORFLOW in self.specifiers or TF_NIGHTLY in self.specifiers

    @property
    def uses_keras_2(self) -> bool:
        """Whether the project trains with tf-keras. Beside Keras 3, it does so only if the environment says so."""
        return TF_KERAS in self.specifiers and (
            KERAS not in self.specifiers or os.environ.get("TF_USE_LEGACY_KERAS") == "1"
        )

    def add(self, text: str, where: str) -> None:
        """Adds a requirement in pip's syntax, unless its marker excludes this machine."""
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            raise StackError(f"{where}: {text!r} is not a requirement: {str(error).splitlines()[0]}") from None
        name = _package(requirement.name)
        if not applies(requirement.marker, where):
            if name == TENSORFLOW:
                self.other_platforms.append(f"{where} has it only for {requirement.marker}")
        elif requirement.url:
            self.add_unpublished(name, where)
        else:
            self._narrow(name, requirement.specifier, where)

    def add_unpublished(self, name: str, where: str) -> None:
        """Handles a package from a URL or a folder: Keras and TensorFlow are refused, and any other is ignored.

        Its version could be learned only by running its build.
        """
        if _package(distribution_of(name)) in (TENSORFLOW, TF_NIGHTLY, KERAS, KERAS_NIGHTLY, TF_KERAS):
            raise StackError(
                f"{where} takes {name} from a URL or path; give that as a stack, REPOSITORY@COMMIT or a wheel"
            )

    def _narrow(self, name: str, specifiers: SpecifierSet, where: str) -> None:
        """Intersects a package's allowed versions with `specifiers`. A conflict with an exact pin is an error."""
        earlier = self.specifiers.get(name, SpecifierSet())
        both = earlier & specifiers
        if (pin := pin_in(both)) and not both.contains(pin, prereleases=True):
            other = f"{name}{earlier} at {self._specified_at[name]}, and " if name in self._specified_at else ""
            raise StackError(f"two different pins of {name}: {other}{name}{specifiers} at {where}")
        self.specifiers[name] = both
        if specifiers:
            self._specified_at[name] = where
