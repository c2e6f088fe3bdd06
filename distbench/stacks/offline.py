"""Works out which known release a user is on, without the package index. `advise` uses it to answer at once."""

from collections.abc import Collection

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIXED_FRAMEWORK,
    JAX,
    KERAS,
    KERAS_ON_JAX,
    ON_JAX,
    TENSORFLOW,
    TF_KERAS,
    Pins,
    backend_name,
    has_own_keras_2,
    is_before_keras_3,
    is_name,
    last_with_keras_2,
    name_of,
    parse_pins,
    split_backend,
    track_of,
)
from distbench.stacks.requirements.files import file_named
from distbench.stacks.requirements.model import Requirements
from distbench.stacks.requirements.readers import read


def release_in_use(text: str, known: Collection[str]) -> tuple[str, list[str]] | None:
    """The release that a stack's name or a requirements file comes down to, with notes on what was assumed.

    A pair of releases comes down to its Keras, on the same backend. Returns None for a text of any other form.
    """
    plain, backend = split_backend(text)
    if file := file_named(plain):
        requirements = read(file, backend, keras_is_enough=True)
        pins, notes = _pins_of(requirements, plain, known), list(dict.fromkeys(requirements.notes))
        backend = requirements.backend
    elif all(map(is_name, plain.split(","))):
        pins, notes = parse_pins(text), []
        backend = backend_name(name_of(pins))
    else:
        return None
    if not (package := next((each for each in (TF_KERAS, KERAS) if each in pins), None)):
        return name_of(pins), notes
    if pins.get(backend, FIXED_FRAMEWORK[backend]) != FIXED_FRAMEWORK[backend]:
        notes.append(f"the answer is for its Keras, and its {backend_of(backend).title} {pins[backend]} plays no part")
    return name_of({package: pins[package]}) + (ON_JAX if backend == JAX else ""), notes


def _pins_of(requirements: Requirements, source: str, known: Collection[str]) -> Pins:
    package = TF_KERAS if requirements.uses_keras_2 else KERAS
    backend, title = requirements.backend, backend_of(requirements.backend).title
    if package == KERAS and backend == TENSORFLOW and TF_KERAS in requirements.packages:
        requirements.notes.append("it also has tf-keras, which TF_USE_LEGACY_KERAS=1 would ask about")
    if not requirements.has_framework:
        requirements.notes.append(f"it names no {title}, and the answer holds only for Keras on {title}")
    pins = {name: pin for name in (package, backend) if (pin := requirements.versions(name).pin)}
    for name, pin in pins.items():
        parsed = parse_pins(f"{name}=={pin}")  # This raises a clear error for a version that is too old.
        if has_own_keras_2(name_of(parsed)):
            return {TENSORFLOW: pins.get(TENSORFLOW) or parsed[TENSORFLOW]}
        pins[name] = parsed[name]
    minors, first = requirements.framework_minors(), FIRST_RELEASE[backend]
    if backend == TENSORFLOW and minors and is_before_keras_3(Version(minors[-1])):
        return {TENSORFLOW: last_with_keras_2(Version(minors[-1]))}
    if package not in pins:
        track = KERAS_ON_JAX if backend == JAX else package
        versions = [parse_pins(each)[package] for each in known if track_of(each) == track]
        if package == TF_KERAS:  # tf-keras X.Y needs TensorFlow X.Y
            versions = [each for each in versions if f"{each.major}.{each.minor}" in minors]
        elif not minors:
            raise StackError(f"{source} allows only a {title} that is too old; distbench runs {first} and later")
        if not (newest := max(filter(requirements.versions(package).allows, versions), default=None)):
            raise StackError(f"{source} allows no release of {package} that distbench knows")
        requirements.notes.append(
            f"it does not pin one release of {package}, so that is the newest known that it allows. "
            "An older installation may have an older one, which `pip freeze` would show"
        )
        pins[package] = newest
    return pins
