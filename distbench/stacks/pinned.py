"""The stack that a project's own requirements give: Keras, a framework and what the workloads need, within its pins.

If a stack from the catalogue satisfies those pins, it is used. Otherwise a new stack is made, with +pins.HASH in its
name.
"""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version

from distbench.backends import backend_of
from distbench.core.errors import StackError
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIXED_FRAMEWORK,
    JAX,
    KERAS,
    KERAS_NIGHTLY,
    NIGHTLIES,
    OWN_PINS,
    TENSORFLOW,
    TF_KERAS,
    Stack,
    is_before_keras_3,
    last_with_keras_2,
    marked,
    nearest_to,
    parse_pins,
)
from distbench.core.wording import listing
from distbench.stacks import index, locks, pythons
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import extra_on, python_of
from distbench.stacks.needed import Needs, needed_packages
from distbench.stacks.requirements.model import Package, Requirements, package_name


@dataclass(frozen=True)
class PinnedStack:
    """A project's requirements, and the stack that they give."""

    source: str
    """The user's words for the requirements, such as main:uv.lock."""
    requirements: Requirements
    stack: Stack
    needed: tuple[Package, ...]
    """The packages that the workloads need from the requirements."""


def stack_for(
    requirements: Requirements, source: str, catalogue: Catalogue, find: Callable[[str], Stack], needs: Needs
) -> PinnedStack:
    """The stack for a project's requirements. Each choice made on the way is added to `requirements.notes`."""
    backend = requirements.backend
    needs = replace(needs, requires=extra_on(backend, needs.requires))
    needed = needed_packages(requirements, needs)
    if backend == TENSORFLOW and requirements.asks_for(JAX):
        requirements.notes.append(f"it also has JAX, which {source},jax would test")
    if requirements.is_complete and (
        lacking := [each for each in backend_of(backend).companions if each not in requirements.packages]
    ):
        requirements.notes.append(f"it lacks {listing(lacking)}, which the stack has, since Keras may import it")
    nightlies = [KERAS_NIGHTLY] if backend == JAX else list(NIGHTLIES)
    if any(map(requirements.asks_for, nightlies)):
        requirements.notes.append("beside a nightly, no other pin counts")
        names = [name for name in (backend, KERAS, *nightlies) if requirements.asks_for(name)]
        pins = {name: requirements.versions(name).pin for name in names}
        parts = [f"{name}=={pin or 'latest'}" for name, pin in pins.items() if pin or name in NIGHTLIES]
        return PinnedStack(source, requirements, find(",".join([*parts, backend])), tuple(needed))
    keras_2 = requirements.uses_keras_2
    if TF_KERAS in requirements.packages and not keras_2 and backend == TENSORFLOW:
        requirements.notes.append("it also has tf-keras, which TF_USE_LEGACY_KERAS=1 would test")
    framework, keras = _versions(requirements, source, keras_2=keras_2)
    has_own_keras = backend == TENSORFLOW and is_before_keras_3(framework) and keras.major == 2
    package = TF_KERAS if keras_2 and not has_own_keras else KERAS
    base = catalogue.find(f"{package}=={keras},{backend}=={framework}")
    lock = catalogue.lock(base)
    in_base = set(map(locks.distribution_of, lock))
    needed = [each for each in needed if each.name not in in_base]
    if withheld := [f"{name} from {url}" for name, url in requirements.withheld.items() if name not in in_base]:
        requirements.notes.append(
            f"it takes {listing(withheld)}, which is not this machine's index; to install that, set "
            "UV_DEFAULT_INDEX or list it in the workload's `requires`"
        )
    own_lock = _own_lock(requirements, source, base, (*lock, *_python_pin(requirements, base)), needed, needs.requires)
    if own_lock == lock:
        return PinnedStack(source, requirements, base, tuple(needed))
    own = [
        pin
        for pin in own_lock
        if pin not in lock and package_name(locks.distribution_of(pin)) in (*requirements.packages, locks.PYTHON)
    ]
    requirements.notes.append(f"it has its own {listing(own)}")
    name = marked(base.name, OWN_PINS, hashlib.sha256(repr(own_lock).encode()).hexdigest())
    stack = catalogue.add(Stack.of(name, base.keras, base.framework, base.date, None), own_lock)
    return PinnedStack(source, requirements, stack, tuple(needed))


def _python_pin(requirements: Requirements, base: Stack) -> locks.Lock:
    """The pin of the project's Python, if this machine has it and the release would otherwise get another."""
    python = requirements.python
    if (
        python != pythons.python_for(base)
        and pythons.suits(python, base.backend, base.framework)
        and pythons.installed(python)
    ):
        return (f"{locks.PYTHON}=={python}",)
    return ()


def _own_lock(
    requirements: Requirements,
    source: str,
    base: Stack,
    lock: locks.Lock,
    needed: list[Package],
    requires: tuple[str, ...],
) -> locks.Lock:
    """The release's `lock` within the project's pins, or that lock itself if the project changes nothing about it.

    Installing adds what the workloads require, so that alone changes nothing.
    """
    required, in_base = set(map(locks.distribution_of, requires)), set(map(locks.distribution_of, lock))
    limited = {
        name
        for name, each in requirements.packages.items()
        if (each.versions or each.url) and not requirements.is_framework(name)
    }
    differs = any(each.name not in required for each in needed) or _outside(
        locks.other_pins(lock, base.backend), requirements
    )
    if not (differs or (requires and limited)):
        return lock
    extra = (*requires, *(each.name_with_extras + (each.constraint if each.url else "") for each in needed))
    target = locks.this_machine(base.backend).on(python_of(base, lock))
    own_lock = _resolve(
        requirements,
        source,
        target,
        extra,
        from_urls=limited - in_base if extra else (),  # A dependency of Keras or the framework never comes from a URL.
        framework=target.framework(base.framework),
        keras=locks.keras_in(lock),
        prefer=lock,
        # Pins could select an old version that has no wheel. Only what the workloads need may run its build.
        wheels_only=sorted(in_base) if extra else [":all:"],
    )
    if not (differs or limited & {package_name(locks.distribution_of(pin)) for pin in set(own_lock) - set(lock)}):
        return lock
    own_lock = locks.with_keras_2(own_lock, base.keras) if base.has_tf_keras else own_lock
    return (*own_lock, *_python_pin(requirements, base))


def _outside(lock: locks.Lock, requirements: Requirements) -> list[str]:
    """The lock's packages whose versions the project does not allow."""
    pins = (pin.partition("==") for pin in lock if " @ " not in pin)
    return [name for name, _, version in pins if not requirements.versions(package_name(name)).allows(version)]


def _resolve(
    requirements: Requirements,
    source: str,
    target: locks.Target,
    extra: tuple[str, ...],
    from_urls: Collection[str] = (),
    **arguments: Any,
) -> locks.Lock:
    """Like `locks.resolve`, within the project's pins. The packages in `from_urls` come from their URLs, if any.

    uv knows no alternatives. So if it picks a version between two of them, all such versions are ruled out by name.
    """
    settled = {locks.distribution_of(each) for each in extra if "@" in each}
    constraints = [
        name + bound
        for name, each in sorted(requirements.packages.items())
        if (bound := each.constraint if name in from_urls else str(each.versions.specifiers))
        and not (requirements.is_framework(name) or name in settled)
    ]
    while True:
        lock = locks.resolve(source, target, extra=extra, constraints=tuple(constraints), **arguments)
        outside = {name: requirements.versions(package_name(name)) for name in _outside(lock, requirements)}
        between = {name: allowed for name, allowed in outside.items() if allowed.choices and name not in settled}
        if not between:
            return lock
        settled |= between.keys()
        for name, allowed in between.items():
            constraints.append(
                name + ",".join(f"!={each}" for each in index.releases(name) if not allowed.allows(each))
            )


def _versions(requirements: Requirements, source: str, *, keras_2: bool) -> tuple[Version, Version]:
    """The versions of the framework and of Keras to use. One that is not pinned is what pip would install today.

    A framework that the project does not name at all has the version of its Keras track, if that fits.
    """
    backend, package = requirements.backend, TF_KERAS if keras_2 else KERAS
    title = backend_of(backend).title
    framework, keras = requirements.versions(backend).pin, requirements.versions(package).pin
    for name, pin in ((backend, framework), (package, keras)):
        if pin:
            parse_pins(f"{name}=={pin}")  # This raises a clear error for a version that is too old.
    if framework and keras:
        return framework, keras
    if backend == TENSORFLOW and keras and is_before_keras_3(keras) and not requirements.versions(backend).specifiers:
        return last_with_keras_2(keras), keras
    if not (framework or requirements.framework_minors()):
        raise StackError(
            f"{source} allows only a {title} that is too old, {requirements.packages[backend]}; "
            f"distbench runs {FIRST_RELEASE[backend]} and later. {nearest_to(backend, Version('0'))}"
        )
    target = locks.this_machine(backend).on(requirements.python)
    distribution = TENSORFLOW if keras_2 else target.distribution  # tf-keras requires the build called `tensorflow`.
    fixed = f"{locks.distribution_of(distribution)}=={FIXED_FRAMEWORK[backend]}"
    allowed = requirements.versions(backend).specifiers
    beside = (TENSORFLOW,) if backend == JAX and requirements.asks_for(TENSORFLOW) else ()
    lock = _resolve(
        requirements,
        source,
        target,
        (f"{package}{requirements.versions(package).specifiers}", *beside),
        framework=f"{distribution}{allowed if requirements.has_framework else f'>={FIRST_RELEASE[backend]}'}",
        keras=None,
        prefer=() if requirements.has_framework else (fixed,),
        wheels_only=[":all:"],
    )
    if requirements.has_framework:
        requirements.notes.append(f"it does not pin {'Keras' if framework else title}, so that is the newest it allows")
    else:
        requirements.notes.append(f"it names no {title}, so distbench chose the version")
    return Version(locks.framework_in(lock, backend).partition("==")[2]), Version(locks.pinned(lock, package) or "")
