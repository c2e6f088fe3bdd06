"""From what a user writes to stacks and their locks: releases, nightlies, commits, work trees and wheels."""

import os
import re
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from distbench.core.errors import StackError
from distbench.core.stack_names import (
    CURRENT,
    FIRST_RELEASE,
    FIXED_TENSORFLOW,
    KERAS,
    KERAS_NIGHTLY,
    NIGHTLIES,
    TENSORFLOW,
    TF_KERAS,
    WORK_TREE,
    Stack,
    is_name,
    name_of,
    order,
    package_of,
    parse_pins,
    unmarked,
)
from distbench.stacks import builds, commits, locks, nightlies, wheels
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.current import current_stack
from distbench.stacks.git import Repository, is_repository, is_url
from distbench.stacks.install import in_place
from distbench.stacks.pinned import stack_for
from distbench.stacks.requirements.files import file_named
from distbench.stacks.requirements.model import Requirements
from distbench.stacks.requirements.readers import read
from distbench.system.cache import cache_dir
from distbench.system.files import write_atomically

REPOSITORY_VARIABLE = "DISTBENCH_REPO"

# Not the two dots of a path.
_RANGE = re.compile(r"(?<![/.])\.\.(?![/.])")
_AT_REF = re.compile(r"(.+)@(?!\{)([^:]*)", re.DOTALL)
_LATEST_NIGHTLY = re.compile(r"(keras|tf)[-_]nightly(\s*(==|-)\s*latest)?")


class Finder:
    """A stack that is no release enters the catalogue only once it is locked, since a range may hold thousands."""

    def __init__(
        self, repository: str | None = None, catalogue: Catalogue | None = None, requires: tuple[str, ...] = ()
    ) -> None:
        """`requires` are the workloads' extra packages."""
        self.resolved: list[str] = []
        """For each file, `current` and `latest`: what it came to, in words."""
        self._requires = requires
        self.catalogue = catalogue or Catalogue()
        self._location = repository or os.environ.get(REPOSITORY_VARIABLE) or None
        self._repositories: dict[str, Repository] = {}
        self._nightlies: dict[str, list[Stack]] = {}
        self._seen: dict[str, Stack] = {}

    @property
    def repository(self) -> Repository | None:
        """The one that was given, or else the first that a stack was written with."""
        return self._open(self._location) if self._location else next(iter(self._repositories.values()), None)

    def _open(self, location: str) -> Repository:
        if location not in self._repositories:
            self._repositories[location] = Repository(location)
        return self._repositories[location]

    def _known(self) -> list[Stack]:
        return [*self.catalogue.all(), *self._seen.values()]

    def with_hash(self, prefix: str) -> Stack | None:
        return next((each for each in self._known() if each.hash.startswith(prefix)), None)

    def adopt(self, stacks: list[Stack]) -> list[Stack]:
        """A commit keeps the name that its results have, even once its branch is merged."""
        names = {each.hash: (each.name, each.track) for each in self._known() if each.source}
        named = [(each, *names.get(each.hash, (each.name, each.track))) for each in stacks]
        stacks = [replace(each, name=name, track=track) for each, name, track in named]
        self._seen |= {each.name: each for each in stacks}
        return stacks

    def find(self, text: str) -> Stack:
        """One stack. Of a nightly track or a folder of wheels, the newest."""
        if known := self._seen.get(text):
            return known
        if own := self._own(text):
            self._seen[text] = self._seen[own.name] = own
            return own
        pieces = [text] if _path(text) else [each.strip() for each in text.split(",")]
        if all(is_name(each) and not _path(each) and not _LATEST_NIGHTLY.fullmatch(each.lower()) for each in pieces):
            pins = parse_pins(text)
            if pins.keys() <= FIRST_RELEASE.keys():
                return self.catalogue.find(text)
            pieces = [name_of({origin: version}) for origin, version in pins.items()]
        parts = [self.adopt([self._part(each)])[0] for each in pieces]
        return parts[0] if len(parts) == 1 else self._pair(parts)

    def _own(self, text: str) -> Stack | None:
        word, file = text.strip().lower(), None if is_name(text) else file_named(text)
        if word == CURRENT:
            stack, notes = current_stack(), []
        elif word == "latest" or file:
            requirements = read(file) if file else Requirements({TENSORFLOW: SpecifierSet()})
            stack = stack_for(requirements, text, self.catalogue, self.find, self._requires)
            notes = list(dict.fromkeys(requirements.notes)) if file else []
        else:
            return None
        versions = f" (Keras {stack.keras}, TensorFlow {stack.tensorflow})" * bool(stack.keras and stack.tensorflow)
        self.resolved.append("; ".join([f"{text} is {stack.name}{versions}", *notes]))
        return stack

    def _part(self, text: str) -> Stack:
        if path := _path(text):
            if path.is_file():
                return wheels.wheel(path, self._known())
            if is_repository(path):
                return commits.work_tree(self._open(text), self._known())
            return wheels.wheels_in(path, self._known())[-1]
        if latest := _LATEST_NIGHTLY.fullmatch(text.lower()):
            return self._with_commit(self.track(f"{latest[1]}-nightly")[-1])
        if is_name(text):
            return self._named(name_of(parse_pins(text)))
        repository, ref = self._reference(text)
        return commits.stacks_of(repository, [repository.commit(ref)], ref)[0]

    def _named(self, name: str) -> Stack:
        [(origin, version)] = parse_pins(name).items()
        if origin in FIRST_RELEASE:
            return self.catalogue.find(name)
        if known := self._seen.get(name) or self.catalogue.get(name):
            return self._with_commit(known)
        if origin in NIGHTLIES:
            line = self.track(origin)
            if found := next((each for each in line if each.name == name), None):
                return self._with_commit(found)
            raise StackError(f"the package index has no {origin} {version}; it has {line[0].name} to {line[-1].name}")
        if package_of(origin) == KERAS and origin != WORK_TREE and self.repository:
            commit = self.repository.commit(name.rpartition("+g")[2])
            return replace(commits.stacks_of(self.repository, [commit])[0], name=name, track=origin)
        raise StackError(f"{name} is not known on this machine; name the repository or the wheel that it comes from")

    def _with_commit(self, stack: Stack) -> Stack:
        if stack.track == KERAS_NIGHTLY and stack.commit and not stack.commit.hash and self.repository:
            return replace(stack, commit=nightlies.likely_commit(stack.commit, self.repository))
        return stack

    def _reference(self, text: str) -> tuple[Repository, str]:
        """REPOSITORY@REF; or keras@REF or REF alone, in the repository that was given."""
        match = _AT_REF.fullmatch(text)
        location, ref = match.groups() if match else (text, "") if is_url(text) else (KERAS, text)
        if location != KERAS or (match and not self._location and is_repository(Path(KERAS))):
            return self._open(location), ref or "HEAD"
        if self.repository and (match or self.repository.find(ref) or re.fullmatch(r"[\w./~^-]+", ref)):
            return self.repository, ref or "HEAD"
        if match:
            raise StackError(f"{text} needs a Keras repository: give --repo, or write REPOSITORY@{ref}")
        if "/" in text:
            raise StackError(f"{text} does not exist")
        parse_pins(text)
        raise AssertionError("it would have been a name")

    def _pair(self, parts: list[Stack]) -> Stack:
        pins = parse_pins(",".join(each.name for each in parts))
        name = name_of(pins)
        if pins.keys() <= FIRST_RELEASE.keys():
            return self.catalogue.find(name)
        if TF_KERAS in pins:
            raise StackError(f"{name}: tf-keras runs only on the TensorFlow release of its own version")
        if "," not in name:
            return self.find(name)
        keras, tensorflow = map(self.find, name.split(","))
        date = max(keras.date, tensorflow.date)
        return self.adopt([Stack(name, keras.keras, tensorflow.tensorflow, date, None, keras.commit)])[0]

    def track(self, track: str) -> list[Stack]:
        """Oldest first. Of a branch, only the commits that have been met."""
        if track in NIGHTLIES:
            if track not in self._nightlies:
                self._nightlies[track] = nightlies.nightlies(track)
            if not self._nightlies[track]:
                raise StackError(f"the package index has no {track} that distbench can run")
            return self._nightlies[track]
        stacks = {each.name: each for each in self._known() if each.track == track}
        return [stacks[name] for name in sorted(stacks, key=order)]

    def select(self, text: str) -> list[Stack]:
        """A track, one stack, or FIRST..LAST with both ends included and either left open. Oldest first."""
        if text in FIRST_RELEASE or text in NIGHTLIES:
            return self.track(text)
        if (path := _path(text)) and path.is_dir() and not is_repository(path):
            return self.adopt(wheels.wheels_in(path, self._known()))
        if path or file_named(text) or not _RANGE.search(text):
            return [self.find(text)]
        first_text, last_text = (part.strip() for part in _RANGE.split(text, 1))
        first = self.find(first_text) if first_text else None
        if first and first.source and first.commit:
            return self._commits(first, last_text)
        if first and (last_text[:1].isdigit() or last_text == "latest") and not _path(last_text):
            last_text = f"{first.track}-{last_text}"
        last = self.find(last_text) if last_text else None
        tracks = {stack.track for stack in (first, last) if stack}
        if len(tracks) != 1 or None in tracks:
            raise StackError(f"both ends of {text!r} must be on one track; `distbench stacks` lists them")
        if last and last.source and last.commit:
            raise StackError(f"{text!r} needs a first commit")
        for each in (first, last):
            if each and each.source:
                self.adopt(wheels.wheels_in(Path(each.source).parent, self._known()))
        line = self.track(str(tracks.pop()))
        start, stop = order((first or line[0]).name), order((last or line[-1]).name)
        if first and last and start > stop:
            raise StackError(f"{text!r} runs backwards; write {last.name}..{first.name}")
        return [each for each in line if start <= order(each.name) <= stop]

    def _commits(self, first: Stack, last_text: str) -> list[Stack]:
        assert first.source and first.commit
        repository, ref = self._open(self._location or first.source), last_text or "HEAD"
        if not (repository.find(ref) or re.fullmatch(r"\w+", ref)):
            last = self.find(ref)
            if not (last.source and last.commit):
                raise StackError(f"a range that begins with a commit must end with one, not with {last.name}")
            if last.track == WORK_TREE:
                return [*self._commits(first, last.commit.hash), last]
            ref = last.commit.hash
        return self.adopt(commits.between(repository, first.commit.hash, ref))

    def parts(self, stack: Stack) -> tuple[Stack | None, Stack]:
        """The stacks whose Keras and whose TensorFlow it has. The first is None where TensorFlow brings its own."""
        parts = {
            package_of(origin): name_of({origin: version})
            for origin, version in parse_pins(unmarked(stack.name)).items()
        }
        tensorflow = self.find(parts.pop(TENSORFLOW, f"{TENSORFLOW}-{FIXED_TENSORFLOW}"))
        return next(map(self.find, parts.values()), None), tensorflow

    def lock(self, stack: Stack) -> locks.Lock:
        if stack.is_current:
            return tuple(map("==".join, in_place(stack).packages().items()))
        if stack.is_released:
            return self.catalogue.lock(stack)
        keras, tensorflow = self.parts(stack)
        for each in (keras, tensorflow, stack):
            if each and not each.is_released:
                self.catalogue.remember(each)
        # It may name a wheel that was built here, so it goes when that does.
        path = cache_dir() / "builds" / f"{stack.name}.{locks.this_machine().python}.txt"
        if not path.is_file():
            if stack.track and keras:  # leaves Keras as the only thing that changes along its track
                prefer = self.catalogue.lock(self.catalogue.track(KERAS)[-1])
            else:
                prefer = self.lock(tensorflow) if keras else ()
            write_atomically(path, "\n".join(builds.lock(stack, keras, tensorflow, prefer)) + "\n")
        return locks.read_lock(path)


def _path(text: str) -> Path | None:
    """A folder that is named like a stack or a branch must be written with a slash."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises for an unknown user)
    written = "/" in text or text in (".", "..") or text.endswith(".whl")
    exists = os.path.exists(path)  # noqa: PTH110  (Path's own raises for a text that is too long)
    plain = text and exists and not is_name(text) and (is_repository(path) or any(path.glob("*.whl")))
    return path if exists and (written or plain) else None
