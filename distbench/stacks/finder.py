"""Turns what a user writes into stacks and their locks: releases, nightlies, commits, work trees and wheels."""

import contextlib
import functools
import os
import re
from dataclasses import replace
from pathlib import Path

from distbench.backends import backend_of, require_measured
from distbench.core.errors import StackError
from distbench.core.stack_names import (
    CURRENT,
    FIRST_RELEASE,
    FIXED_FRAMEWORK,
    JAX,
    KERAS,
    KERAS_NIGHTLY,
    KERAS_ON_JAX,
    NIGHTLIES,
    ON_JAX,
    RELEASE_TRACKS,
    TENSORFLOW,
    TF_KERAS,
    WORK_TREE,
    Stack,
    backend_name,
    is_name,
    name_of,
    on_backend,
    order,
    package_of,
    parse_pins,
    split_backend,
    unmarked,
)
from distbench.project.backend_choice import BackendChoice, Origin, users_backend
from distbench.stacks import builds, commits, locks, nightlies, pythons, wheels
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.current import current_stack
from distbench.stacks.git import Repository, is_repository, is_url
from distbench.stacks.install import in_place
from distbench.stacks.needed import Needs
from distbench.stacks.pinned import PinnedStack, stack_for
from distbench.stacks.requirements.files import File, file_named
from distbench.stacks.requirements.model import Package, Requirements
from distbench.stacks.requirements.readers import read
from distbench.stacks.spelling import RANGE, existing_path, is_project, names_framework
from distbench.system.cache import cache_dir
from distbench.system.files import write_atomically

REPOSITORY_VARIABLE = "DISTBENCH_REPO"

_AT_REF = re.compile(r"(.+)@(?!\{)([^:]*)", re.DOTALL)
_COMMON_REF = re.compile(r"(master|main|HEAD|[0-9a-f]{7,40})([~^]\d*)*")
_LATEST_NIGHTLY = re.compile(r"(keras|tf)[-_]nightly(\s*(==|-)\s*latest)?")


class Finder:
    """Finds the stacks that a name, path, git ref or range stands for, and their locks.

    A stack that is not a release enters the catalogue only once it is locked, since a range may hold thousands.

    A Keras that is named alone is on TensorFlow, as in stored results. What the user has typed goes through `qualified`
    first, since their settings may choose JAX.
    """

    def __init__(
        self, repository: str | None = None, catalogue: Catalogue | None = None, needs: Needs | None = None
    ) -> None:
        """`repository` is the path or URL of a Keras repository. `needs` are those of the workloads."""
        self.resolved: list[str] = []
        """A message for each requirements file, `current` or `latest` that was looked up, saying which stack it is."""
        self.pinned: dict[str, PinnedStack] = {}
        """What each requirements file that was looked up has given, by the user's words for it."""
        self._needs = needs or Needs()
        self.catalogue = catalogue or Catalogue()
        self._location = repository or os.environ.get(REPOSITORY_VARIABLE) or None
        self._repositories: dict[str, Repository] = {}
        self._nightlies: dict[str, list[Stack]] = {}
        self._seen: dict[str, Stack] = {}

    @property
    def repository(self) -> Repository | None:
        """The Keras repository that was given, or else the first one that the user named as part of a stack."""
        return (
            self._open_repository(self._location) if self._location else next(iter(self._repositories.values()), None)
        )

    def _open_repository(self, location: str) -> Repository:
        if location not in self._repositories:
            self._repositories[location] = Repository(location)
        return self._repositories[location]

    def _known_stacks(self) -> list[Stack]:
        return [*self.catalogue.all(), *self._seen.values()]

    def with_hash(self, prefix: str) -> Stack | None:
        """The first known stack whose hash begins with `prefix`."""
        return next((each for each in self._known_stacks() if each.hash.startswith(prefix)), None)

    def adopt(self, stacks: list[Stack]) -> list[Stack]:
        """Makes these stacks known to the finder, and returns them under the names that they already have.

        A commit thus keeps the name under which its results are stored, even after its branch is merged. A name
        from a shallow clone is not kept, since it would put the commit out of its place.
        """
        known = (each for each in self._known_stacks() if each.source and not commits.is_from_shallow_clone(each))
        names = {each.hash: (each.name, each.track) for each in known}
        named = [(each, *names.get(each.hash, (each.name, each.track))) for each in stacks]
        stacks = [replace(each, name=name, track=track) for each, name, track in named]
        self._seen |= {each.name: each for each in stacks}
        return stacks

    @functools.cached_property
    def _setting(self) -> BackendChoice | None:
        return users_backend(self._needs.files)

    def qualified(self, text: str, after: str | None = None) -> str:
        """The user's words for a stack or a range, with ",jax" added if they name no backend and the settings do.

        `after` is the stack that the user would leave for this one. See `_stays_on_jax`.
        """
        if names_framework(text):
            return text
        require_measured(self._setting)
        if self._setting and self._setting.name == JAX:
            reason = None if is_project(text) else str(self._setting)
        else:
            reason = f"{after} is on JAX" if after and self._stays_on_jax(after, text) else None
        if not reason:
            return text
        if (note := f"{text} is taken as {text}{ON_JAX}, since {reason}") not in self.resolved:
            self.resolved.append(note)
        return text + ON_JAX

    def _stays_on_jax(self, old: str, new: str) -> bool:
        """Whether an upgrade to `new`, which names no backend, keeps the JAX of `old`.

        `latest` does, and so does a Keras that follows the user's own pins. Only keras.json does not count against it,
        since Keras writes TensorFlow there by itself.
        """
        if self._setting and self._setting.origin is not Origin.CONFIG_FILE:
            return False
        follows = new.strip().lower() == "latest" or (is_project(old) and not is_project(new))
        return follows and self.find(old).backend == JAX

    def find(self, text: str) -> Stack:
        """The one stack that `text` names. For a nightly track or a folder of wheels, that is the newest."""
        if known := self._seen.get(text):
            return known
        plain, backend = (text, None) if existing_path(text) else split_backend(text)
        if is_project(plain):
            stack = self._from_project(text, plain, backend)
            self._seen[text] = self._seen[stack.name] = stack
            return stack
        pieces = [plain] if existing_path(plain) else [each.strip() for each in plain.split(",")]
        if all(
            is_name(each) and not existing_path(each) and not _LATEST_NIGHTLY.fullmatch(each.lower()) for each in pieces
        ):
            if parse_pins(text).keys() <= FIRST_RELEASE.keys():
                return self.catalogue.find(text)
            pieces = [name_of({origin: version}) for origin, version in parse_pins(plain).items()]
        parts = [self.adopt([self._find_part(each)])[0] for each in pieces]
        return parts[0] if len(parts) == 1 and not backend else self._pair(parts, backend)

    def _from_project(self, text: str, plain: str, backend: str | None) -> Stack:
        """The stack for `current`, `latest` or a requirements file. `backend` is the one that follows it in `text`."""
        notes = []
        if not backend and self._setting and self._setting.name == JAX:
            backend, notes = JAX, [str(self._setting)]
        word = plain.strip().lower()
        if word == CURRENT:
            stack = current_stack(backend)
            if not backend and stack.backend == TENSORFLOW and JAX in in_place(stack).packages():
                notes.append(f"it also has JAX, which {CURRENT}{ON_JAX} would test")
        elif word == "latest":
            name = backend or TENSORFLOW
            requirements = Requirements(backend=name, packages={name: Package(name, text)})
            stack = stack_for(requirements, text, self.catalogue, self.find, Needs()).stack
        else:
            file = file_named(plain)
            assert file is not None
            pinned = self.pinned[text] = self._from_file(file, plain, backend)
            stack = pinned.stack
            notes += dict.fromkeys(pinned.requirements.notes)
        if not backend and stack.backend == JAX:
            notes.insert(0, "it has JAX and no TensorFlow, so Keras runs on JAX")
        title = backend_of(stack.name).title
        versions = f" (Keras {stack.keras}, {title} {stack.framework})" if stack.keras and stack.framework else ""
        self.resolved.append("; ".join([f"{text} is {stack.name}{versions}", *notes]))
        return stack

    def _from_file(self, file: File, text: str, backend: str | None) -> PinnedStack:
        """The stack of a requirements file. If its pins do not resolve for one Python, they may for another."""
        requirements = read(file, backend, pythons=pythons.installed_first())
        try:
            return stack_for(requirements, text, self.catalogue, self.find, self._needs)
        except StackError:
            for python in filter(pythons.installed, (each for each in pythons.RUNNABLE if each != requirements.python)):
                with contextlib.suppress(StackError):
                    other = read(file, backend, pythons=[python])
                    return stack_for(other, text, self.catalogue, self.find, self._needs)
            raise

    def _find_part(self, text: str) -> Stack:
        """The stack for one comma-separated part of what the user wrote, which names a Keras or a framework."""
        if path := existing_path(text):
            if path.is_file():
                return wheels.wheel(path, self._known_stacks())
            if is_repository(path):
                return commits.work_tree(self._open_repository(text), self._known_stacks())
            return wheels.wheels_in(path, self._known_stacks())[-1]
        if latest := _LATEST_NIGHTLY.fullmatch(text.lower()):
            return self._with_likely_commit(self.track(f"{latest[1]}-nightly")[-1])
        if is_name(text):
            return self._find_by_name(name_of(parse_pins(text)))
        repository, ref = self._repository_and_ref(text)
        return commits.stacks_of(repository, [repository.commit(ref)], ref)[0]

    def _find_by_name(self, name: str) -> Stack:
        [(origin, version)] = parse_pins(name).items()
        if origin in FIRST_RELEASE:
            return self.catalogue.find(name)
        if known := self._seen.get(name) or self.catalogue.get(name):
            return self._with_likely_commit(known)
        if origin in NIGHTLIES:
            track = self.track(origin)
            if found := next((each for each in track if each.name == name), None):
                return self._with_likely_commit(found)
            raise StackError(f"the package index has no {origin} {version}; it has {track[0].name} to {track[-1].name}")
        if package_of(origin) == KERAS and origin != WORK_TREE and self.repository:
            commit = self.repository.commit(name.rpartition("+g")[2])
            return replace(commits.stacks_of(self.repository, [commit])[0], name=name, track=origin)
        raise StackError(f"{name} is not known on this machine; name the repository or the wheel that it comes from")

    def _with_likely_commit(self, stack: Stack) -> Stack:
        """Adds its likely commit to a Keras nightly, if there is a repository to look in. Others are unchanged."""
        if stack.track == KERAS_NIGHTLY and stack.commit and not stack.commit.hash and self.repository:
            return replace(stack, commit=nightlies.likely_commit(stack.commit, self.repository))
        return stack

    def _repository_and_ref(self, text: str) -> tuple[Repository, str]:
        """Parses REPOSITORY@REF. The forms keras@REF and REF alone refer to the repository that was given."""
        match = _AT_REF.fullmatch(text)
        location, ref = match.groups() if match else (text, "") if is_url(text) else (KERAS, text)
        if location != KERAS or (match and not self._location and is_repository(Path(KERAS))):
            return self._open_repository(location), ref or "HEAD"
        if self.repository and (match or self.repository.find(ref) or re.fullmatch(r"[\w./~^-]+", ref)):
            return self.repository, ref or "HEAD"
        if match or _COMMON_REF.fullmatch(text):
            raise StackError(f"{text} needs a Keras repository: give --repo, or write REPOSITORY@{ref}")
        if "/" in text:
            raise StackError(f"{text} does not exist")
        parse_pins(text)  # This raises the error that lists the ways to write a stack.
        raise AssertionError("it would have been a name")

    def _pair(self, parts: list[Stack], backend: str | None) -> Stack:
        """The stack that combines the Keras of one part with the framework of the other, or with that of `backend`."""
        pins = parse_pins(",".join(filter(None, [*(each.name for each in parts), backend])))
        name = name_of(pins)
        if pins.keys() <= FIRST_RELEASE.keys():
            return self.catalogue.find(name)
        if TF_KERAS in pins:
            raise StackError(f"{name}: tf-keras runs only on the TensorFlow release of its own version")
        if "," not in name:
            return self.find(name)
        if name.endswith(ON_JAX):
            return self.adopt([on_backend(self.find(name.removesuffix(ON_JAX)), JAX)])[0]
        keras, framework = map(self.find, name.split(","))
        date = max(keras.date, framework.date)
        return self.adopt([Stack.of(name, keras.keras, framework.framework, date, None, keras.commit)])[0]

    def track(self, track: str) -> list[Stack]:
        """The stacks of a track, oldest first. For a branch, these are only the commits that are already known."""
        if track == KERAS_NIGHTLY + ON_JAX:
            return [on_backend(each, JAX) for each in self.track(KERAS_NIGHTLY)]
        if track in NIGHTLIES:
            if track not in self._nightlies:
                self._nightlies[track] = nightlies.nightlies(track)
            if not self._nightlies[track]:
                raise StackError(f"the package index has no {track} that distbench can run")
            return self._nightlies[track]
        stacks = {each.name: each for each in self._known_stacks() if each.track == track}
        return [stacks[name] for name in sorted(stacks, key=order)]

    def select(self, text: str) -> list[Stack]:
        """The stacks that `text` names, oldest first.

        It may be a track, one stack, a folder of wheels, or FIRST..LAST. A range includes both ends, and either may be
        left out. A backend that follows either end holds for both.
        """
        plain, backend = split_backend(text)
        if plain in RELEASE_TRACKS or plain in NIGHTLIES:
            if backend and backend != backend_name(plain) and package_of(plain) != KERAS:
                raise StackError(f"{text!r} is no track; `distbench stacks` lists them")
            return self.track(plain + ON_JAX if backend == JAX and plain != JAX else plain)
        if backend != JAX and (path := existing_path(plain)) and path.is_dir() and not is_repository(path):
            return self.adopt(wheels.wheels_in(path, self._known_stacks()))
        if existing_path(plain) or file_named(plain) or not RANGE.search(text):
            return [self.find(text)]
        first_text, last_text = (part.strip() for part in RANGE.split(plain, 1))
        first_text, of_first = split_backend(first_text)
        if backend and of_first and backend != of_first:
            raise StackError(f"both ends of {text!r} must be on one backend; `distbench check` compares two")
        suffix = f",{backend or of_first}" if backend or of_first else ""
        first = self.find(first_text + suffix) if first_text else None
        if first and first.source and first.commit:
            return self.adopt([on_backend(each, first.backend) for each in self._commit_range(first, last_text)])
        if first and (last_text[:1].isdigit() or last_text == "latest") and not existing_path(last_text):
            last_text = f"{str(first.track).removesuffix(ON_JAX)}-{last_text}"
            suffix = ON_JAX if first.backend == JAX else suffix
        last = self.find(last_text + suffix) if last_text else None
        tracks = {stack.track for stack in (first, last) if stack}
        if len(tracks) != 1 or None in tracks:
            raise StackError(f"both ends of {text!r} must be on one track; `distbench stacks` lists them")
        if last and last.source and last.commit:
            raise StackError(f"{text!r} needs a first commit")
        for each in (first, last):
            if each and each.source:
                self.adopt(wheels.wheels_in(Path(each.source).parent, self._known_stacks()))
        track = self.track(str(tracks.pop()))
        start, stop = order((first or track[0]).name), order((last or track[-1]).name)
        if first and last and start > stop:
            raise StackError(f"{text!r} runs backwards; write {last.name}..{first.name}")
        return [each for each in track if start <= order(each.name) <= stop]

    def _commit_range(self, first: Stack, last_text: str) -> list[Stack]:
        """The commits from `first` to `last_text`, which may name the work tree, and is HEAD if it is empty."""
        assert first.source and first.commit
        repository, ref = self._open_repository(self._location or first.source), last_text or "HEAD"
        if not (repository.find(ref) or re.fullmatch(r"\w+", ref)):
            last = self.find(ref)
            if not (last.source and last.commit):
                raise StackError(f"a range that begins with a commit must end with one, not with {last.name}")
            if last.is_work_tree:
                return [*self._commit_range(first, last.commit.hash), last]
            ref = last.commit.hash
        return self.adopt(commits.between(repository, first.commit.hash, ref))

    def parts(self, stack: Stack) -> tuple[Stack | None, Stack]:
        """The two stacks that provide the Keras and the framework of `stack`.

        The first is None if the stack's name has no Keras, so that it has the one of its framework's track. Otherwise
        it is on FIXED_TENSORFLOW, whatever the backend of `stack`.
        """
        parts = {
            package_of(origin): name_of({origin: version})
            for origin, version in parse_pins(unmarked(stack.name)).items()
        }
        framework = self.find(parts.pop(stack.backend, f"{stack.backend}-{FIXED_FRAMEWORK[stack.backend]}"))
        return next(map(self.find, parts.values()), None), framework

    def lock(self, stack: Stack) -> locks.Lock:
        """The pins of a stack's packages. A stack that is not a release is resolved on first use, and then cached."""
        if stack.is_current:
            return tuple(map("==".join, in_place(stack).packages().items()))
        if stack.is_released:
            return self.catalogue.lock(stack)
        keras, framework = self.parts(stack)
        for each in (keras, framework, stack):
            if each and not each.is_released:
                self.catalogue.remember(each)
        # The lock may name a wheel that was built here, so it is kept with the builds and is removed with them.
        path = cache_dir() / "builds" / f"{stack.name}.{locks.this_machine().python}.txt"
        if not path.is_file():
            if stack.track and keras:
                # Reusing the Keras track's pins leaves Keras as the only thing that changes along this track.
                prefer = self.catalogue.lock(self.catalogue.track(KERAS_ON_JAX if stack.jax else KERAS)[-1])
            else:
                prefer = self.lock(framework) if keras else ()
            write_atomically(path, "\n".join(builds.lock(stack, keras, framework, prefer)) + "\n")
        return locks.read_lock(path)
