"""A stack's identity, and the ways of writing one.

A name has a part for Keras, for TensorFlow, or for both: ORIGIN-VERSION. An origin is a package on the index, or
PACKAGE@LINE for a git branch or a folder of wheels. The name alone says on which track a stack lies and where, so
stored results need no catalogue.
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

# A release whose other packages are a project's own, or the active environment's: keras-3.8.0+pins.HASH.
OWN_PINS, CURRENT = "pins", "current"

# The Keras track's one TensorFlow. Stored results name only the Keras version, so this cannot change.
FIXED_TENSORFLOW = Version("2.18.0")

# Of a commit's hash, in a name.
SHORT_HASH = 10

Pins = dict[str, Version]
"""Versions by origin."""

_FORMS = (
    "write it as keras==3.8.0, keras-3.8.0, tensorflow==2.19.0, tf-keras==2.18.0, keras==3.8.0,tensorflow==2.18.0, "
    "keras-nightly==latest, or REPOSITORY@COMMIT"
)
_PUBLISHED = re.compile(
    r"\s*(keras[-_]nightly|tf[-_]nightly|keras|tf[-_]keras|tensorflow)(?:(?<=[wy])[-_]cpu)?\s*(?:==|-)\s*(\S+)\s*"
)
_BUILT = re.compile(r"\s*((?:keras|tensorflow)@[a-z0-9_.-]+)-(\d[a-z0-9.]*\+[a-z0-9.]+)\s*")


@dataclass(frozen=True)
class Stack:
    name: str
    keras: str
    tensorflow: str
    """Like `keras`, empty where only installing it tells."""
    date: str
    """When the release was uploaded or the commit was made, in ISO 8601."""
    track: str | None
    """None for a pre-release, or a pair of versions that no track holds."""
    commit: Commit | None = None
    """Keras's, unless it is a release."""
    source: str | None = None
    """The repository, work tree or wheel that it is made from."""

    @property
    def is_keras_2(self) -> bool:
        """Then `keras` is the version of tf-keras."""
        return TF_KERAS in parse_pins(self.name)

    @property
    def is_current(self) -> bool:
        """Then `source` is the environment's Python."""
        return f"+{CURRENT}." in self.name

    @property
    def is_released(self) -> bool:
        return parse_pins(self.name).keys() <= FIRST_RELEASE.keys()

    @functools.cached_property
    def hash(self) -> str:
        """A commit's own. Any other stands for one in asv, and follows from the name, so a backport changes none."""
        if self.source and self.commit and not self.commit.approximate:
            return self.commit.hash
        return hashlib.sha1(self.name.encode(), usedforsecurity=False).hexdigest()


def package_of(origin: str) -> str:
    return NIGHTLIES.get(origin) or origin.partition("@")[0]


def marked(name: str, mark: str, digest: str) -> str:
    first, *rest = name.split(",")
    return ",".join([f"{first}+{mark}.h{digest[:8]}", *rest])


def unmarked(name: str) -> str:
    return re.sub(rf"\+({OWN_PINS}|{CURRENT})\.\w+", "", name)


def line_name(text: str) -> str:
    """A branch's or a folder's name, as it stands in a stack's."""
    return re.sub(r"[^a-z0-9_]+", lambda odd: odd[0] if odd[0] == "." else "-", text.lower())[:40].strip("-.") or "x"


@functools.cache
def order(name: str) -> tuple[tuple[str, Version], ...]:
    """A sort key for stack names: by track, then by version, since a backport comes out late."""
    return tuple(parse_pins(name).items())


@functools.cache
def track_of(name: str) -> str:
    """The line that a stack's results are shown on. Explicit pairs have one for each TensorFlow."""
    pins = sorted(parse_pins(name).items(), key=_is_tensorflow)
    beside = "".join(f" on {origin}-{version}" for origin, version in pins[1:])
    return pins[0][0] + beside + ", with own pins" * (unmarked(name) != name)


def label(name: str, track: str) -> str:
    """What tells a stack from the others on its track."""
    return re.sub(r"^\d+\+g(?=[0-9a-f]+$)", "", name.removeprefix(f"{track}-"))


def name_of(pins: Pins) -> str:
    if pins.get(TENSORFLOW) == FIXED_TENSORFLOW and KERAS in map(package_of, pins):
        pins = {origin: version for origin, version in pins.items() if origin != TENSORFLOW}
    return ",".join(f"{origin}-{version}" for origin, version in sorted(pins.items(), key=_is_tensorflow))


def _is_tensorflow(pin: tuple[str, Version]) -> bool:
    return package_of(pin[0]) == TENSORFLOW


def is_name(text: str) -> bool:
    """Whether it is written as one part of a name. It may still name nothing."""
    return bool(_PUBLISHED.fullmatch(text.lower()) or _BUILT.fullmatch(text.lower()))


def parse_pins(text: str) -> Pins:
    """`keras==3.8`, `Keras-3.8.0` and `keras==3.8.0, tensorflow-cpu==2.18.0` all give versions by origin."""
    pins: Pins = {}
    for part in text.lower().split(","):
        origin, version = _built(part, text) or _published(part, text)
        package = package_of(origin)
        if any(package_of(other) == package and (other, pins[other]) != (origin, version) for other in pins):
            raise StackError(f"{text!r} pins {package} twice")
        pins[origin] = version
    if {KERAS, TF_KERAS} <= set(map(package_of, pins)):
        raise StackError(f"{text!r} names both Keras 3 and tf-keras; a stack trains with one of them")
    return pins


def _built(part: str, stack: str) -> tuple[str, Version] | None:
    match = _BUILT.fullmatch(part)
    return match and (match[1], _version(match[2], stack))


def _published(part: str, stack: str) -> tuple[str, Version]:
    if not (match := _PUBLISHED.fullmatch(part)):
        raise StackError(f"{stack!r} is not a stack; {_FORMS}")
    origin, version = match[1].replace("_", "-"), _version(match[2], stack)
    padding = ".0" * (3 - len(version.release))
    version = Version(version.base_version + padding + str(version).removeprefix(version.base_version))
    if version.release < (first := FIRST_RELEASE[package_of(origin)]).release:
        hint = "; Keras 2 is tf-keras, as in tf-keras==2.18.0" if origin == KERAS else ""
        raise StackError(f"{origin} {version} is too old; distbench runs {first} and later{hint}")
    return origin, version


def _version(text: str, stack: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise StackError(f"{text!r} in {stack!r} is not a version; {_FORMS}") from None
