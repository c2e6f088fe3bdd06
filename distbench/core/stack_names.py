"""A stack's identity, and the ways of writing one.

A name has a part for Keras, for the framework beneath it, or for both, and each part is written ORIGIN-VERSION. An
origin is a package on the index, or PACKAGE@LINE, where LINE names a git branch or a folder of wheels. A Keras alone
is on FIXED_TENSORFLOW, and one that is followed by ",jax" is on FIXED_JAX.

A *track* is a series of stacks whose results are shown as one history, such as all Keras releases. The name alone says
which track a stack belongs to and its position there, so stored results can be read without a catalogue of releases.
"""

import functools
import hashlib
import re
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from distbench.core.errors import StackError
from distbench.core.schema import Commit

KERAS = "keras"
TENSORFLOW = "tensorflow"
JAX = "jax"
TF_KERAS = "tf-keras"
KERAS_NIGHTLY = "keras-nightly"
TF_NIGHTLY = "tf-nightly"

# The frameworks beneath Keras. Each is also the value of KERAS_BACKEND that selects it.
FRAMEWORKS = (TENSORFLOW, JAX)

# The oldest release of each package that distbench runs.
FIRST_RELEASE = {
    KERAS: Version("3.0.0"),
    TF_KERAS: Version("2.16.0"),
    TENSORFLOW: Version("2.12.0"),
    JAX: Version("0.4.35"),
}

# Earlier releases of TensorFlow come with a Keras 2 of their own minor version, and run no other Keras.
FIRST_WITH_KERAS_3 = Version("2.16.0")

ON_JAX = f",{JAX}"
"""Added to the name of a Keras stack or track, this gives the same on JAX."""
KERAS_ON_JAX = KERAS + ON_JAX

# The tracks that follow the releases of one package, in the order in which they are shown.
RELEASE_TRACKS = (KERAS, TF_KERAS, TENSORFLOW, KERAS_ON_JAX, JAX)

# Each nightly, and the package that it stands in for.
NIGHTLIES = {KERAS_NIGHTLY: KERAS, TF_NIGHTLY: TENSORFLOW}

WORK_TREE = f"{KERAS}@worktree"

# Marks in the name of a release whose other packages come from a project's own pins or from the active environment, as
# in keras-3.8.0+pins.HASH.
OWN_PINS, CURRENT = "pins", "current"

# The TensorFlow version of every stack on the Keras track. Stored results name only the Keras version, so this must
# never change.
FIXED_TENSORFLOW = Version("2.18.0")
# The same for the track of Keras on JAX. Later releases of JAX do not run the early releases of Keras.
FIXED_JAX = Version("0.5.3")
FIXED_FRAMEWORK = {TENSORFLOW: FIXED_TENSORFLOW, JAX: FIXED_JAX}

# How many characters of a commit's hash go into a stack's name.
SHORT_HASH = 10

Pins = dict[str, Version]
"""The version that a stack has of each origin."""

_ACCEPTED_FORMS = (
    "write it as keras==3.8.0, keras-3.8.0, tensorflow==2.19.0, tf-keras==2.18.0, keras==3.8.0,tensorflow==2.18.0, "
    "keras==3.16.0,jax, jax==0.10.2, keras-nightly==latest, or REPOSITORY@COMMIT"
)
_OTHER_BACKENDS = ("torch", "pytorch", "numpy", "openvino", "mlx")
_PUBLISHED_PART = re.compile(
    r"\s*(keras[-_]nightly|tf[-_]nightly|keras|tf[-_]keras|tensorflow|jax(?!-\D))"
    r"(?:(?<=[wy])[-_]cpu)?\s*(?:==|-)\s*(\S+)\s*"
)
_BUILT_PART = re.compile(r"\s*((?:keras|tensorflow)@[a-z0-9_.-]+)-(\d[a-z0-9.]*\+[a-z0-9.]+)\s*")


@dataclass(frozen=True)
class Stack:
    """One combination of Keras and a framework, TensorFlow or JAX, that can be installed and measured."""

    name: str
    keras: str
    tensorflow: str
    """The TensorFlow version. It is empty on JAX, and like `keras` if it is known only once the stack is installed."""
    date: str
    """When the release was uploaded or the commit was made, in ISO 8601."""
    track: str | None
    """The stack's track. It is None for a pre-release, or for a pair of versions that is on no track."""
    commit: Commit | None = None
    """The Keras commit, or None for a release."""
    source: str | None = None
    """The repository, work tree or wheel from which the stack is installed."""
    jax: str = ""
    """The JAX version, if Keras runs on JAX."""

    @classmethod
    def of(
        cls, name: str, keras: str, framework: str, date: str, track: str | None, commit: Commit | None = None
    ) -> "Stack":
        """The stack with this version of the framework that its name gives."""
        if backend_name(name) == JAX:
            return cls(name, keras, "", date, track, commit, jax=framework)
        return cls(name, keras, framework, date, track, commit)

    @property
    def backend(self) -> str:
        """The name of the framework beneath Keras."""
        return backend_name(self.name)

    @property
    def framework(self) -> str:
        """The version of the framework beneath Keras, or "" if it is known only once the stack is installed."""
        return self.jax or self.tensorflow

    @property
    def is_work_tree(self) -> bool:
        return self.track in (WORK_TREE, WORK_TREE + ON_JAX)

    @property
    def is_keras_2(self) -> bool:
        """Whether the stack trains with Keras 2: with tf-keras, or with the Keras of an early TensorFlow."""
        return self.has_tf_keras or has_own_keras_2(self.name)

    @property
    def has_tf_keras(self) -> bool:
        """Whether it trains with the package tf-keras. If so, `keras` is the version of that."""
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
        which is released later changes no existing hash. asv keeps one result for each hash, so the same commit on JAX
        has another.
        """
        identity = self.name
        if self.source and self.commit and not self.commit.approximate:
            if self.backend == TENSORFLOW:
                return self.commit.hash
            identity = self.commit.hash + ON_JAX
        return hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()


def is_before_keras_3(tensorflow: Version) -> bool:
    return tensorflow.release[:2] < FIRST_WITH_KERAS_3.release[:2]


def has_own_keras_2(name: str) -> bool:
    """Whether the stack is a TensorFlow from before Keras 3, with the Keras that it comes with."""
    return is_before_keras_3(parse_pins(name).get(TENSORFLOW, FIXED_TENSORFLOW))


def backend_name(name: str) -> str:
    """The framework beneath the Keras of a stack or a track, given its canonical name."""
    return JAX if re.search(rf"(^|,| on ){JAX}(-|,|$)", name) else TENSORFLOW


def split_backend(text: str) -> tuple[str, str | None]:
    """Splits a last part that names only a backend, as in "keras==3.16.0,jax", from what comes before it."""
    rest, comma, last = text.rpartition(",")
    backend = last.strip().lower()
    if comma and backend in _OTHER_BACKENDS:
        raise StackError(
            f"{text!r} names the backend {backend}, but distbench measures only Keras on TensorFlow and on JAX"
        )
    return (rest.strip(), backend) if comma and backend in FRAMEWORKS else (text, None)


def on_backend(stack: Stack, backend: str) -> Stack:
    """The same nightly, commit or work tree of Keras, on the fixed version of that backend's framework."""
    name = stack.name.removesuffix(ON_JAX) + (ON_JAX if backend == JAX else "")
    moved = Stack.of(name, stack.keras, str(FIXED_FRAMEWORK[backend]), stack.date, track_of(name), stack.commit)
    return replace(moved, source=stack.source)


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
def order(name: str) -> tuple[int, tuple[tuple[str, Version], ...]]:
    """A sort key for stack names: by track, then by version. Dates would not do, since a backport comes out late."""
    return FRAMEWORKS.index(backend_name(name)), tuple(parse_pins(name).items())


@functools.cache
def track_of(name: str) -> str:
    """The track on which a stack's results are shown.

    Stacks that name both Keras and a version of the framework have a separate track for each such version.
    """
    pins = sorted(parse_pins(name).items(), key=_is_framework)
    beside = "".join(f" on {origin}-{version}" for origin, version in pins[1:])
    if pins[1:] == [(JAX, FIXED_JAX)]:
        beside = ON_JAX
    track = pins[0][0] + beside
    return f"{track}, with own pins" if unmarked(name) != name else track


def label(name: str, track: str) -> str:
    """The part of a name that tells a stack from the others on its track, such as "3.8.0" or a short commit hash."""
    if track.endswith(ON_JAX) and name.startswith(f"{track.removesuffix(ON_JAX)}-"):
        name, track = name.removesuffix(ON_JAX), track.removesuffix(ON_JAX)
    return re.sub(r"^\d+\+g(?=[0-9a-f]+$)", "", name.removeprefix(f"{track}-"))


def is_from_git(name: str) -> bool:
    """Whether the stack's Keras is a commit or a work tree."""
    return name.startswith(f"{KERAS}@")


def commit_number(name: str) -> int | None:
    """How many commits lie along the first parents of a commit's stack, itself included. Other stacks have none."""
    match = re.match(rf"({KERAS}@[^,]+)-(\d+)\+g[0-9a-f]+(,|$)", name)
    return int(match[2]) if match and match[1] != WORK_TREE else None


def name_of(pins: Pins) -> str:
    """The canonical name of the stack with these versions. Beside Keras 3, a fixed framework's version is left out."""
    parts = {origin: f"{origin}-{version}" for origin, version in sorted(pins.items(), key=_is_framework)}
    if KERAS in map(package_of, pins):
        if pins.get(TENSORFLOW) == FIXED_TENSORFLOW:
            del parts[TENSORFLOW]
        if pins.get(JAX) == FIXED_JAX:
            parts[JAX] = JAX
    return ",".join(parts.values())


def _is_framework(pin: tuple[str, Version]) -> bool:
    return package_of(pin[0]) in FRAMEWORKS


def is_name(text: str) -> bool:
    """Whether the text has the form of one part of a stack's name. Such a stack need not exist."""
    return bool(_PUBLISHED_PART.fullmatch(text.lower()) or _BUILT_PART.fullmatch(text.lower()))


def parse_pins(text: str) -> Pins:
    """Reads the version of each origin from a stack's name, or from what a user wrote for one.

    It accepts forms such as `keras==3.8`, `Keras-3.8.0`, `keras==3.8,jax` and `keras==3.8.0, tensorflow-cpu==2.18.0`.
    """
    pins: Pins = {}
    versioned, backend = split_backend(text)
    for part in versioned.lower().split(","):
        origin, version = _parse_built_part(part, text) or _parse_published_part(part, text)
        package = package_of(origin)
        if any(package_of(other) == package and (other, pins[other]) != (origin, version) for other in pins):
            raise StackError(f"{text!r} pins {package} twice")
        pins[origin] = version
    if KERAS in pins and pins[KERAS].major == 2:  # such a Keras is a part of the TensorFlow of its minor version
        keras = pins.pop(KERAS)
        if pins.setdefault(TENSORFLOW, last_with_keras_2(keras)).release[:2] != keras.release[:2]:
            raise StackError(
                f"Keras {keras} runs only on TensorFlow {keras.major}.{keras.minor}, and {text!r} names another"
            )
    if is_before_keras_3(pins.get(TENSORFLOW, FIXED_TENSORFLOW)) and len(pins) > 1 and JAX not in pins:
        raise StackError(f"TensorFlow {pins[TENSORFLOW]} runs only the Keras 2 that it comes with, so name it alone")
    if {KERAS, TF_KERAS} <= set(map(package_of, pins)):
        raise StackError(f"{text!r} names both Keras 3 and tf-keras; a stack trains with one of them")
    packages = {backend, *map(package_of, pins)}
    if JAX in packages and TF_KERAS in packages:
        raise StackError(f"{text!r} names both JAX and tf-keras, which runs only on TensorFlow")
    if JAX in packages and TENSORFLOW in packages:
        raise StackError(f"{text!r} names both TensorFlow and JAX; a stack trains on one of them")
    if backend == JAX:
        pins.setdefault(JAX, FIXED_JAX)
    return pins


def last_with_keras_2(version: Version) -> Version:
    """The last release of TensorFlow with this minor version. Each of 2.12 to 2.15 had one patch release."""
    return Version(f"{version.major}.{version.minor}.1")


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
    is_in_tensorflow = origin == KERAS and version >= FIRST_RELEASE[TENSORFLOW] and is_before_keras_3(version)
    if version.release < (first := FIRST_RELEASE[package_of(origin)]).release and not is_in_tensorflow:
        raise StackError(
            f"{origin} {version} is too old; distbench runs {first} and later. {nearest_to(origin, version)}"
        )
    return origin, version


def nearest_to(origin: str, version: Version) -> str:
    """A sentence that names the stack nearest to a release which is too old."""
    package = package_of(origin)
    if package == JAX:
        return f"The nearest stack is {JAX}=={FIRST_RELEASE[JAX]}"
    if not is_before_keras_3(version):
        return f"Keras 2 is tf-keras from 2.16 on, as in tf-keras=={FIXED_TENSORFLOW}"
    return f"The nearest stack is {TENSORFLOW}=={last_with_keras_2(max(version, FIRST_RELEASE[TENSORFLOW]))}"


def _parse_version(text: str, stack: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise StackError(f"{text!r} in {stack!r} is not a version; {_ACCEPTED_FORMS}") from None
