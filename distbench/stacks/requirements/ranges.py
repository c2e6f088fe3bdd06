"""The versions that a requirement allows. Poetry and conda can state alternatives, which pip's specifiers cannot."""

from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

# More than any minor version of Python or a framework has had.
_MOST_PATCHES = 40


@dataclass(frozen=True)
class Range:
    specifiers: SpecifierSet = field(default_factory=SpecifierSet)
    choices: tuple[tuple[SpecifierSet, ...], ...] = ()
    """A version must also satisfy one alternative of each of these."""

    @classmethod
    def any_of(cls, alternatives: list[str]) -> "Range":
        """The versions that satisfy any of these texts in pip's syntax. One that is not valid raises a ValueError."""
        parsed = tuple(map(SpecifierSet, alternatives))
        return cls(parsed[0]) if len(parsed) == 1 else cls(choices=(parsed,))

    def __and__(self, other: "Range") -> "Range":
        return Range(self.specifiers & other.specifiers, tuple(dict.fromkeys(self.choices + other.choices)))

    def __bool__(self) -> bool:
        """Whether it rules out any version."""
        return bool(self.specifiers or self.choices)

    def __str__(self) -> str:
        choices = (f"({' or '.join(map(str, each))})" for each in self.choices)
        return " ".join([str(self.specifiers), *choices])

    @property
    def pin(self) -> Version | None:
        """The exact version that it demands, or None if it allows several."""
        exact = (each.version for each in self.specifiers if each.operator in ("==", "===") and "*" not in each.version)
        try:
            return next(map(Version, exact), None)
        except InvalidVersion:
            return None

    def allows(self, version: Version | str) -> bool:
        return all(
            any(each.contains(version, prereleases=True) for each in alternatives)
            for alternatives in ((self.specifiers,), *self.choices)
        )

    def allows_minor(self, minor: str) -> bool:
        """Whether it allows any version of a series such as "3.11"."""
        if self.pin:
            return self.pin.release[:2] == Version(minor).release and self.allows(self.pin)
        return any(self.allows(f"{minor}.{patch}") for patch in range(_MOST_PATCHES))
