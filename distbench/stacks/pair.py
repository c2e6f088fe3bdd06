"""Finds and installs the two stacks of a check."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from distbench.core.errors import StackError
from distbench.core.stack_names import KERAS, TENSORFLOW, Stack, split_backend
from distbench.core.wording import listing
from distbench.project.suite import Suite
from distbench.stacks import left_out, locks, pythons
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed, extra_on, install, python_of
from distbench.stacks.left_out import Side
from distbench.stacks.requirements.model import package_name
from distbench.system.threads import in_background


@dataclass(frozen=True)
class InstalledPair:
    installs: tuple[Installed, ...]
    """The old stack and the new one, or a single stack if both are the same."""
    notes: tuple[str, ...]
    """Sentences on how the user's words and files became these stacks."""
    not_tested: tuple[str, ...] = ()
    """Sentences that name the requirements which the user stated, but which the stacks leave out."""


def side_of(finder: Finder, text: str) -> Side:
    """What is known about a stack before it is installed."""
    stack = finder.find(text)
    lock = finder.lock(stack)
    return Side(finder.pinned.get(text), lock, "" if stack.is_current else python_of(stack, lock))


def install_pair(finder: Finder, old: str, new: str, suite: Suite, say: Callable[[str], None]) -> InstalledPair:
    """Installs both stacks at the same time, each with the packages that the suite needs.

    A package that only one side's file lists is added to the other side too, in the same version if that fits.
    """
    stacks = [finder.find(old), finder.find(new)]
    for line in finder.resolved:
        say(line)
    sides, requires = _on_one_python(stacks, [side_of(finder, old), side_of(finder, new)]), suite.requires()
    _refuse_hidden_keras(stacks, sides)
    lacking = {stack: _lacking(side, sides, requires) for stack, side in zip(stacks, sides, strict=True)}
    jobs: dict[Stack, Callable[[], Installed]] = {}
    for stack, side, other in zip(stacks, sides, reversed(sides), strict=True):
        extra = (*requires, *lacking[stack])
        prefer = _preferred(side, other) if extra_on(stack.backend, extra) else ()
        jobs[stack] = functools.partial(install, stack, side.lock, extra, say, prefer=prefer, python=side.python)
    running = {stack: in_background(job) for stack, job in jobs.items()}
    installs = {stack: each.result() for stack, each in running.items()}
    sides = [
        side if stack.is_current else replace(side, lock=installs[stack].lock)
        for stack, side in zip(stacks, sides, strict=True)
    ]
    notes = [*finder.resolved, *(note for each in installs.values() if (note := each.note()))]
    for stack, side in dict(zip(stacks, sides, strict=True)).items():
        if lacking[stack] and not stack.is_current:
            added = [
                side.pins.get(name, name).partition(" @ ")[0] for name in map(locks.distribution_of, lacking[stack])
            ]
            notes.append(f"For the workloads' imports, {stack.name} also has {listing(added)}")
    notes += [each.removesuffix(".") for each in left_out.not_installed(sides[1] if sides[1].pinned else sides[0])]
    if all(each.python for each in sides) and sides[0].python != sides[1].python:
        notes.append(f"{old} runs on Python {sides[0].python}, and {new} on Python {sides[1].python}")
    return InstalledPair(tuple(installs.values()), tuple(notes), tuple(left_out.not_tested(*sides)))


def refuse_move_to_itself(finder: Finder, old: str, new: str) -> None:
    """Refuses the words `X X,jax` if X is on JAX too. A go would pass for the answer about a move."""
    plain = [text for text in (old, new) if not split_backend(text)[1]]
    if len(plain) != 1:
        return
    one, other = (finder.find(finder.qualified(text)) for text in (old, new))
    if one == other and one.backend != TENSORFLOW:
        raise StackError(
            f"{old} and {new} are the same stack, {one.name}. To compare the backends, write "
            f"{plain[0]},{TENSORFLOW}; to test this stack alone, use `distbench verify`"
        )


def _refuse_hidden_keras(stacks: list[Stack], sides: list[Side]) -> None:
    """Refuses to take two files for the same stack if they differ in a URL that may be their Keras."""
    old, new = (side.pinned.requirements if side.pinned else None for side in sides)
    if not (old and new) or stacks[0] != stacks[1] or (old.versions(KERAS).pin and new.versions(KERAS).pin):
        return
    if differing := sorted(set(old.unnamed) ^ set(new.unnamed)):
        raise StackError(
            f"the two files do not pin Keras, and differ in {listing(differing)}, which may hold it; "
            "write each as NAME @ URL, or pin Keras"
        )


def _on_one_python(stacks: list[Stack], sides: list[Side]) -> list[Side]:
    """Gives both sides the same Python where they can have it, since another Python has another speed.

    A side that comes from a project's files keeps its own.
    """
    if stacks[0] == stacks[1]:
        return sides
    own = [side.python for side in sides if side.pinned]
    python = own[0] if own else pythons.python_for(*stacks)
    return [
        replace(side, python=python)
        if side.python and not side.pinned and pythons.suits(python, stack.backend, stack.framework)
        else side
        for stack, side in zip(stacks, sides, strict=True)
    ]


def _lacking(side: Side, sides: list[Side], requires: tuple[str, ...]) -> tuple[str, ...]:
    """The requirements for the packages that the workloads import from either side's files, and this side lacks."""
    present = {*side.pins, *map(locks.distribution_of, requires)}
    found: dict[str, str] = {}
    for lender in sorted(sides, key=lambda each: each is not side):
        for package in lender.pinned.needed if lender.pinned else ():
            if package.name not in present:
                # A pin of the other side may not fit this one, as tensorflow-text fits only its own TensorFlow.
                is_binding = package.url or lender is side or package.name not in lender.pins
                found.setdefault(package.name, package.name_with_extras + (package.constraint if is_binding else ""))
    return tuple(found.values())


def _preferred(side: Side, other: Side) -> locks.Lock:
    """The other side's pins of the packages that this side's lock lacks, if they come from a project's files."""
    present = side.pins
    pins = locks.other_pins(other.lock, other.pinned.stack.backend) if other.pinned else ()
    return tuple(pin for pin in pins if package_name(locks.distribution_of(pin)) not in present)
