"""A stack's identity, and the ways of writing one.

A name has a part for Keras, for TensorFlow, or for both, and each part is written ORIGIN-VERSION. An origin is a
package on the index, or PACKAGE@LINE, where LINE names a git branch or a folder of wheels.

A *track* is a series of stacks whose results are shown as one history, such as all Keras releases. The name alone says
which track a stack belongs to and its position there, so stored results can be read without a catalogue of releases.
"""

import functools
import hashlib
import re
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from distbench.core.errors import StackError
from distbench.core.schema import Commit

KERAS = "keras"
TENSORFLOW = "tensorflow"
TF_KERAS = "tf-keras"
KERAS_NIGHTLY = "keras-nightly"
TF_NIGHTLY = "tf-nightly"

# Each track follows the releases of one package, from this version on.
FIRST_RELEASE = {KERAS: Version("3.0.0"), TF_KERAS: Version("2.16.0"), TENSORFLOW: Version("2.16.0")}

# Each nightly, and the package that it stands in for.
NIGHTLIES = {KERAS_NIGHTLY: KERAS, TF_NIGHTLY: TENSORFLOW}

WORK_TREE = f"{KERAS}@worktree"

# Marks in the name of a release whose other packages come from a project's own pins or from the active environment, as
# in keras-3.8.0+pins.HASH.
OWN_PINS, CURRENT = "pins", "current"

# The TensorFlow version of every stack on the Keras track. Stored results name only the Keras version, so this must
# never change.
FIXED_TENSORFLOW = Version("2.18.0")

# How many characters of a commit's hash go into a stack's name.
SHORT_HASH = 10

Pins = dict[str, Version]
"""The version that a stack has of each origin."""

_ACCEPTED_FORMS = (
    "write it as keras==3.8.0, keras-3.8.0, tensorflow==2.19.0, tf-keras==2.18.0, keras==3.8.0,tensorflow==2.18.0, "
    "keras-nightly==latest, or REPOSITORY@COMMIT"
)
_PUBLISHED_PART = re.compile(
    r"\s*(keras[-_]nightly|tf[-_]nightly|keras|tf[-_]keras|tensorflow)(?:(?<=[wy])[-_]cpu)?\s*(?:==|-)\s*(\S+)\s*"
)
_BUILT_PART = re.compile(r"\s*((?:keras|tensorflow)@[a-z0-9_.-]+)-(\d[a-z0-9.]*\+[a-z0-9.]+)\s*")


@dataclass(frozen=True)
class Stack:
    """One combination of Keras and TensorFlow that can be installed and measured."""

    name: str
    keras: str
    tensorflow: str
    """The TensorFlow version. Like `keras`, it is empty if it is known only once the stack is installed."""
    date: str
    """When the release was uploaded or the commit was made, in ISO 8601."""
    track: str | None
    """The stack's track. It is None for a pre-release, or for a pair of versions that is on no track."""
    commit: Commit | None = None
    """The Keras commit, or None for a release."""
    source: str | None = None
    """The repository, work tree or wheel from which the stack is installed."""

    @property
    def is_keras_2(self) -> bool:
        """Whether the stack trains with Keras 2. If so, `keras` is the version of tf-keras."""
        return TF_KERAS in parse_pins(self.name)

    @property
    def is_current(self) -> bool:
        """Whether the stack is the user's active environment. If so, `source` is that environment's Python."""
        return f"+{CURRENT}." in self.name

    @property
    def is_released(self) -> bool:
        """Whether the name has only releases, and no nightly, commit or local wheel."""
        return parse_pins(self.name).keys() <= FIRST_RELEASE.keys()

    @functools.cached_property
    def hash(self) -> str:
        """The commit hash under which asv knows the stack.

        A stack that is built from a commit has that commit's hash. Any other has a hash of its name, so that a backport
        which is released later changes no existing hash.
        """
        if self.source and self.commit and not self.commit.approximate:
            return self.commit.hash
        return hashlib.sha1(self.name.encode(), usedforsecurity=False).hexdigest()


def package_of(origin: str) -> str:
    """The package that an origin provides, such as "keras" for "keras-nightly" or "keras@master"."""
    return NIGHTLIES.get(origin) or origin.partition("@")[0]


def marked(name: str, mark: str, digest: str) -> str:
    """Adds OWN_PINS or CURRENT to a stack's name, with a digest that identifies its other packages."""
    first, *rest = name.split(",")
    return ",".join([f"{first}+{mark}.h{digest[:8]}", *rest])


def unmarked(name: str) -> str:
    """Removes what `marked` has added to a name."""
    return re.sub(rf"\+({OWN_PINS}|{CURRENT})\.\w+", "", name)


def line_name(text: str) -> str:
    """Turns the name of a branch or a folder into the LINE of a stack's name."""
    return (
        re.sub(
            r"[^a-z0-9_]+",
            lambda other_characters: other_characters[0] if other_characters[0] == "." else "-",
            text.lower(),
        )[:40].strip("-.")
        or "x"
    )


@functools.cache
def order(name: str) -> tuple[tuple[str, Version], ...]:
    """A sort key for stack names: by track, then by version. Dates would not do, since a backport comes out late."""
    return tuple(parse_pins(name).items())


@functools.cache
def track_of(name: str) -> str:
    """The track on which a stack's results are shown.

    Stacks that name both Keras and TensorFlow have a separate track for each TensorFlow version.
    """
    pins = sorted(parse_pins(name).items(), key=_is_tensorflow)
    beside = "".join(f" on {origin}-{version}" for origin, version in pins[1:])
    track = pins[0][0] + beside
    return f"{track}, with own pins" if unmarked(name) != name else track


def label(name: str, track: str) -> str:
    """The part of a name that tells a stack from the others on its track, such as "3.8.0" or a short commit hash."""
    return re.sub(r"^\d+\+g(?=[0-9a-f]+$)", "", name.removeprefix(f"{track}-"))


def name_of(pins: Pins) -> str:
    """The canonical name of the stack with these versions. FIXED_TENSORFLOW is left out beside Keras 3."""
    if pins.get(TENSORFLOW) == FIXED_TENSORFLOW and KERAS in map(package_of, pins):
        pins = {origin: version for origin, version in pins.items() if origin != TENSORFLOW}
    return ",".join(f"{origin}-{version}" for origin, version in sorted(pins.items(), key=_is_tensorflow))


def _is_tensorflow(pin: tuple[str, Version]) -> bool:
    return package_of(pin[0]) == TENSORFLOW


def is_name(text: str) -> bool:
    """Whether the text has the form of one part of a stack's name. Such a stack need not exist."""
    return bool(_PUBLISHED_PART.fullmatch(text.lower()) or _BUILT_PART.fullmatch(text.lower()))


def parse_pins(text: str) -> Pins:
    """Reads the version of each origin from a stack's name, or from what a user wrote for one.

    It accepts forms such as `keras==3.8`, `Keras-3.8.0` and `keras==3.8.0, tensorflow-cpu==2.18.0`.
    """
    pins: Pins = {}
    for part in text.lower().split(","):
        origin, version = _parse_built_part(part, text) or _parse_published_part(part, text)
        package = package_of(origin)
        if any(package_of(other) == package and (other, pins[other]) != (origin, version) for other in pins):
            raise StackError(f"{text!r} pins {package} twice")
        pins[origin] = version
    if {KERAS, TF_KERAS} <= set(map(package_of, pins)):
        raise StackError(f"{text!r} names both Keras 3 and tf-keras; a stack trains with one of them")
    return pins


def _parse_built_part(part: str, stack: str) -> tuple[str, Version] | None:
    """The origin and version of a part that names a commit or a local wheel, or None for any other part."""
    match = _BUILT_PART.fullmatch(part)
    return match and (match[1], _parse_version(match[2], stack))


def _parse_published_part(part: str, stack: str) -> tuple[str, Version]:
    """The origin and version of a part that names a release or a nightly. "3.8" is padded to "3.8.0"."""
    if not (match := _PUBLISHED_PART.fullmatch(part)):
        raise StackError(f"{stack!r} is not a stack; {_ACCEPTED_FORMS}")
    origin, version = match[1].replace("_", "-"), _parse_version(match[2], stack)
    padding = ".0" * (3 - len(version.release))
    version = Version(version.base_version + padding + str(version).removeprefix(version.base_version))
    if version.release < (first := FIRST_RELEASE[package_of(origin)]).release:
        hint = "; Keras 2 is tf-keras, as in tf-keras==2.18.0" if origin == KERAS else ""
        raise StackError(f"{origin} {version} is too old; distbench runs {first} and later{hint}")
    return origin, version


def _parse_version(text: str, stack: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise StackError(f"{text!r} in {stack!r} is not a version; {_ACCEPTED_FORMS}") from None
