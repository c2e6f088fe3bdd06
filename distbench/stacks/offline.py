"""Works out which known release a user is on, without the package index. `advise` uses it to answer at once."""

from collections.abc import Collection

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIXED_TENSORFLOW,
    KERAS,
    TENSORFLOW,
    TF_KERAS,
    Pins,
    is_name,
    name_of,
    parse_pins,
    track_of,
)
from distbench.stacks.requirements.files import file_named
from distbench.stacks.requirements.model import Requirements, pin_in
from distbench.stacks.requirements.readers import read


def release_in_use(text: str, known: Collection[str]) -> tuple[str, list[str]] | None:
    """The release that a stack's name or a requirements file comes down to, with notes on what was assumed.

    A pair of Keras and TensorFlow releases comes down to its Keras. Returns None for a text of any other form.
    """
    if all(map(is_name, text.split(","))):
        pins, notes = parse_pins(text), list[str]()
    elif file := file_named(text):
        requirements = read(file, keras_is_enough=True)
        pins, notes = _pins_of(requirements, text, known), list(dict.fromkeys(requirements.notes))
    else:
        return None
    package = next((each for each in (TF_KERAS, KERAS) if each in pins), None)
    if package and pins.get(TENSORFLOW, FIXED_TENSORFLOW) != FIXED_TENSORFLOW:
        notes.append(f"the answer is for its Keras, and its TensorFlow {pins[TENSORFLOW]} plays no part")
    return name_of({package: pins[package]} if package else pins), notes


def _pins_of(requirements: Requirements, source: str, known: Collection[str]) -> Pins:
    package = TF_KERAS if requirements.uses_keras_2 else KERAS
    if package == KERAS and TF_KERAS in requirements.specifiers:
        requirements.notes.append("it also has tf-keras, which TF_USE_LEGACY_KERAS=1 would ask about")
    if not requirements.has_tensorflow:
        requirements.notes.append("it names no TensorFlow, and the answer holds only for Keras on TensorFlow")
    allowed = requirements.specifiers.get(package, SpecifierSet())
    pins = {
        name: pin
        for name in (package, TENSORFLOW)
        if (pin := pin_in(requirements.specifiers.get(name, SpecifierSet())))
    }
    for name, pin in pins.items():
        pins[name] = parse_pins(f"{name}=={pin}")[name]  # This raises a clear error for a version that is too old.
    tensorflow, first = requirements.specifiers.get(TENSORFLOW, SpecifierSet()), FIRST_RELEASE[TENSORFLOW]
    if package not in pins:
        versions = [parse_pins(each)[package] for each in known if track_of(each) == package]
        if package == TF_KERAS:  # tf-keras X.Y needs TensorFlow X.Y
            versions = [each for each in versions if _allows_minor(tensorflow, each)]
        elif not any(_allows_minor(tensorflow, Version(f"{first.major}.{minor}")) for minor in range(first.minor, 100)):
            raise StackError(f"{source} allows only a TensorFlow that is too old; distbench runs {first} and later")
        if not (newest := max(allowed.filter(versions), default=None)):
            raise StackError(f"{source} allows no release of {package} that distbench knows")
        requirements.notes.append(
            f"it does not pin one release of {package}, so that is the newest known that it allows. "
            "An older installation may have an older one, which `pip freeze` would show"
        )
        pins[package] = newest
    return pins


def _allows_minor(specifiers: SpecifierSet, version: Version) -> bool:
    return any(specifiers.contains(f"{version.major}.{version.minor}.{patch}") for patch in range(10))
