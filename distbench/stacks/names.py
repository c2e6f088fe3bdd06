"""A stack's identity, and the ways of writing one."""

import functools
import hashlib
import re
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from distbench.errors import StackError

KERAS = "keras"
TENSORFLOW = "tensorflow"
TF_KERAS = "tf-keras"

# Each track follows the releases of one package, from this version on.
FIRST_RELEASE = {KERAS: Version("3.0.0"), TF_KERAS: Version("2.16.0"), TENSORFLOW: Version("2.16.0")}

# The Keras track's one TensorFlow. Stored results name only the Keras version, so this cannot change.
FIXED_TENSORFLOW = Version("2.18.0")

_FORMS = (
    "write it as keras==3.8.0, keras-3.8.0, tensorflow==2.19.0, tf-keras==2.18.0 or keras==3.8.0,tensorflow==2.18.0"
)


@dataclass(frozen=True)
class Stack:
    name: str
    keras: str
    tensorflow: str
    date: str
    """When the release was uploaded, in ISO 8601."""
    track: str | None
    """None for a pre-release, or a pair of versions that no track holds."""

    @property
    def is_keras_2(self) -> bool:
        """Then `keras` is the version of tf-keras."""
        return TF_KERAS in parse_pins(self.name)

    @functools.cached_property
    def hash(self) -> str:
        """Stands for a commit hash in asv. It follows from the name, so a backport changes no other."""
        return hashlib.sha1(self.name.encode(), usedforsecurity=False).hexdigest()


@functools.cache
def order(name: str) -> tuple[tuple[str, Version], ...]:
    """A sort key for stack names: by track, then by version, since a backport comes out late."""
    return tuple(parse_pins(name).items())


@functools.cache
def track_of(name: str) -> str:
    """The line that a stack's results are shown on. Explicit pairs have one for each TensorFlow."""
    pins = parse_pins(name)
    package = TF_KERAS if TF_KERAS in pins else KERAS
    return next(iter(pins)) if len(pins) == 1 else f"{package} on {TENSORFLOW}-{pins[TENSORFLOW]}"


def name_of(pins: dict[str, Version]) -> str:
    if pins.get(TENSORFLOW) == FIXED_TENSORFLOW and KERAS in pins:
        pins = {KERAS: pins[KERAS]}
    return ",".join(f"{package}-{pins[package]}" for package in FIRST_RELEASE if package in pins)


def parse_pins(text: str) -> dict[str, Version]:
    """`keras==3.8`, `Keras-3.8.0` and `keras==3.8.0, tensorflow-cpu==2.18.0` all give versions by package."""
    pins: dict[str, Version] = {}
    for part in text.lower().split(","):
        match = re.fullmatch(r"\s*(keras|tf[-_]keras|tensorflow)(?:(?<=w)[-_]cpu)?\s*(?:==|-)\s*(\S+)\s*", part)
        if not match:
            raise StackError(f"{text!r} is not a stack; {_FORMS}")
        package, version = match[1].replace("_", "-"), _version(match[2], text)
        if pins.setdefault(package, version) != version:
            raise StackError(f"{text!r} pins {package} twice")
        if version.release < FIRST_RELEASE[package].release:
            hint = "; Keras 2 is tf-keras, as in tf-keras==2.18.0" if package == KERAS else ""
            raise StackError(f"{package} {version} is too old; distbench runs {FIRST_RELEASE[package]} and later{hint}")
    if KERAS in pins and TF_KERAS in pins:
        raise StackError(f"{text!r} names both Keras 3 and tf-keras; a stack trains with one of them")
    return pins


def _version(text: str, stack: str) -> Version:
    try:
        version = Version(text)
    except InvalidVersion:
        raise StackError(f"{text!r} in {stack!r} is not a version; {_FORMS}") from None
    padding = ".0" * (3 - len(version.release))
    return Version(version.base_version + padding + str(version).removeprefix(version.base_version))
