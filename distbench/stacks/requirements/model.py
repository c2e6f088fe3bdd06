"""What a file wants of this machine."""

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
    exact = (each.version for each in specifiers if each.operator in ("==", "===") and "*" not in each.version)
    try:
        return next(map(Version, exact), None)
    except InvalidVersion:
        return None


def applies(marker: object, where: str) -> bool:
    try:
        return not marker or Marker(str(marker)).evaluate()
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
        raise StackError(f"{where}: the marker {marker!r} cannot be evaluated: {str(error).splitlines()[0]}") from None


def _package(name: str) -> str:
    """Every build of TensorFlow counts as one package."""
    name = canonicalize_name(name)
    return (TF_NIGHTLY if name.startswith(TF_NIGHTLY) else TENSORFLOW) if is_tensorflow(name) else name


@dataclass
class Requirements:
    specifiers: dict[str, SpecifierSet] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    elsewhere: list[str] = field(default_factory=list)
    """Where it wants TensorFlow, but not on this machine."""
    _places: dict[str, str] = field(default_factory=dict)

    @property
    def has_tensorflow(self) -> bool:
        return TENSORFLOW in self.specifiers or TF_NIGHTLY in self.specifiers

    def add(self, text: str, where: str) -> None:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            raise StackError(f"{where}: {text!r} is not a requirement: {str(error).splitlines()[0]}") from None
        name = _package(requirement.name)
        if not applies(requirement.marker, where):
            self.elsewhere += [f"{where} has it only for {requirement.marker}"] * (name == TENSORFLOW)
        elif requirement.url:
            self.add_unpublished(name, where)
        else:
            self._narrow(name, requirement.specifier, where)

    def add_unpublished(self, name: str, where: str) -> None:
        """One that comes from a URL or a folder. Its version could be told only by running its build."""
        if _package(distribution_of(name)) in (TENSORFLOW, TF_NIGHTLY, KERAS, KERAS_NIGHTLY, TF_KERAS):
            raise StackError(
                f"{where} takes {name} from a URL or path; give that as a stack, REPOSITORY@COMMIT or a wheel"
            )

    def _narrow(self, name: str, specifiers: SpecifierSet, where: str) -> None:
        earlier = self.specifiers.get(name, SpecifierSet())
        both = earlier & specifiers
        if (pin := pin_in(both)) and not both.contains(pin, prereleases=True):
            other = f"{name}{earlier} at {self._places[name]}, and " if name in self._places else ""
            raise StackError(f"two different pins of {name}: {other}{name}{specifiers} at {where}")
        self.specifiers[name] = both
        if specifiers:
            self._places[name] = where
