"""The stack that a project's own requirements give: TensorFlow, Keras and what they need, within the project's pins.

Where a catalogue's stack meets those pins, it is that stack. Otherwise its name ends in +pins.HASH.
"""

import hashlib
import os
from collections.abc import Callable

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from distbench.core.stack_names import KERAS, NIGHTLIES, OWN_PINS, TENSORFLOW, TF_KERAS, Stack, marked, parse_pins
from distbench.stacks import locks
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.requirements.model import Requirements, pin_in

_CORE = (TENSORFLOW, KERAS, TF_KERAS, *NIGHTLIES)


def stack_for(
    requirements: Requirements,
    where: str,
    catalogue: Catalogue,
    find: Callable[[str], Stack],
    requires: tuple[str, ...],
) -> Stack:
    """`requires` are the workloads' extra packages, which the project may pin too. It adds to the notes."""
    specifiers = requirements.specifiers
    if any(name in specifiers for name in NIGHTLIES):
        requirements.notes.append("beside a nightly, no other pin counts")
        pins = {name: pin_in(specifiers[name]) for name in _CORE if name in specifiers and name != TF_KERAS}
        return find(",".join(f"{name}=={pin or 'latest'}" for name, pin in pins.items() if pin or name in NIGHTLIES))
    legacy = TF_KERAS in specifiers and (KERAS not in specifiers or os.environ.get("TF_USE_LEGACY_KERAS") == "1")
    if TF_KERAS in specifiers and not legacy:
        requirements.notes.append("it also has tf-keras, which TF_USE_LEGACY_KERAS=1 would test")
    others = {name: each for name, each in specifiers.items() if name not in _CORE and each}
    constraints = tuple(sorted(f"{name}{each}" for name, each in others.items()))
    tensorflow, keras = _versions(requirements, where, constraints, legacy=legacy)
    base = catalogue.find(f"{TF_KERAS if legacy else KERAS}=={keras},{TENSORFLOW}=={tensorflow}")
    lock = catalogue.lock(base)
    extra = tuple(each for each in requires if locks.distribution_of(each) in others)
    versions = (pin.split("==") for pin in lock)
    if not extra and all(name not in others or others[name].contains(pin, prereleases=True) for name, pin in versions):
        return base
    target = locks.this_machine()
    own = locks.resolve(
        where,
        target,
        tensorflow=target.tensorflow(tensorflow),
        keras=locks.keras_in(lock),
        extra=extra,
        prefer=lock,
        constraints=constraints,
    )
    own = locks.with_keras_2(own, base.keras) if legacy else own
    requirements.notes.append(
        f"it has its own {', '.join(pin for pin in own if pin not in lock and pin.split('==')[0] in others)}"
    )
    name = marked(base.name, OWN_PINS, hashlib.sha256(repr(own).encode()).hexdigest())
    return catalogue.add(Stack(name, base.keras, base.tensorflow, base.date, None), own)


def _versions(
    requirements: Requirements, where: str, constraints: tuple[str, ...], *, legacy: bool
) -> tuple[Version, Version]:
    """What is not pinned is what pip would install today."""
    ranges = {name: requirements.specifiers.get(name, SpecifierSet()) for name in (TENSORFLOW, KERAS, TF_KERAS)}
    package = TF_KERAS if legacy else KERAS
    tensorflow, keras = pin_in(ranges[TENSORFLOW]), pin_in(ranges[package])
    for name, pin in ((TENSORFLOW, tensorflow), (package, keras)):
        if pin:
            parse_pins(f"{name}=={pin}")  # one that is too old is refused as such
    if tensorflow and keras:
        return tensorflow, keras
    target = locks.this_machine()
    distribution = TENSORFLOW if legacy else target.distribution  # tf-keras asks for it by that name
    lock = locks.resolve(
        where,
        target,
        tensorflow=f"{distribution}{ranges[TENSORFLOW]}",
        keras=None,
        extra=(f"{package}{ranges[package]}",),
        constraints=constraints,
    )
    requirements.notes.append(
        f"it does not pin {'Keras' if tensorflow else 'TensorFlow'}, so that is the newest it allows"
    )
    return Version(locks.tensorflow_in(lock).partition("==")[2]), Version(locks.pinned(lock, package) or "")
