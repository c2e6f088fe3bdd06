"""Presents the catalogue of stacks to asv as a repository: a track is a branch, and a stack is a tagged commit."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime

from asv.console import log
from asv.repo import NoSuchNameError, Repo
from asv.util import UserError

from distbench.asv.project import find_project
from distbench.core.errors import DistbenchError, WorkloadError
from distbench.core.stack_names import KERAS, NIGHTLIES, ON_JAX, RELEASE_TRACKS, Stack, split_backend
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.needed import Needs

# A range that a user gives includes both ends. This prefix marks the ranges that asv builds itself, which must leave
# out their start.
_EXCLUDE_START = "after:"

_HASH = re.compile(r"[0-9a-f]{6,40}")


class StackRepo(Repo):
    dvcs = "distbench"
    _default_branch = KERAS

    def __init__(self, url: str, mirror_path: str) -> None:
        try:
            self.finder = Finder(needs=Needs(files=Suite.of([], find_project().benchmarks).files))
        except DistbenchError as error:
            raise UserError(str(error)) from None

    @classmethod
    def url_match(cls, url: str) -> bool:
        return url == cls.dvcs

    def pull(self) -> None:
        """Does nothing, so that asv works offline. New releases come from `distbench stacks --refresh`."""

    def _by_hash(self, text: str) -> Stack | None:
        return self.finder.with_hash(text) if _HASH.fullmatch(text) else None

    def stack(self, name: str | None) -> Stack:
        """Finds a stack by its name or hash, or the newest stack of a track by the track's name.

        As in git, a trailing ^ or ~N goes back along the track.
        """
        text, steps_back = _split_steps(name)
        try:
            known = self.finder.track(text)[-1] if text in RELEASE_TRACKS else self._by_hash(text)
            stack = known or self.finder.find(text)
            if steps_back and stack.source and stack.commit:
                return self.finder.find(f"{stack.source}@{stack.commit.hash}~{steps_back},{stack.backend}")
            track_stacks = self.finder.track(stack.track) if stack.track and steps_back else [stack]
        except DistbenchError as error:
            # A hash may be that of a result from another machine's catalogue, which asv can still compare.
            raise (NoSuchNameError(text) if re.fullmatch("[0-9a-f]+", text) else UserError(str(error))) from None
        index = [each.name for each in track_stacks].index(stack.name)
        if index < steps_back:
            raise UserError(f"{stack.name} has no stack that far before it")
        return track_stacks[index - steps_back]

    def get_hash_from_name(self, name: str | None) -> str:
        """asv also asks for its branches in this way, so a track's name is taken as it is."""
        text, steps_back = _split_steps(name)
        if not (_HASH.fullmatch(text) or any(each.track == text for each in self.finder.catalogue.all())):
            with contextlib.suppress(WorkloadError):  # Results can be compared whatever backend is set.
                text = self._qualified(text)
        return self.stack(f"{text}~{steps_back}").hash

    def get_hash_from_parent(self, name: str) -> str:
        return self.stack(f"{self.get_hash_from_name(name)}^").hash

    def _qualified(self, text: str) -> str:
        """The user's words for a stack or a range, on the backend of their settings. It says so if that is JAX."""
        if (qualified := self.finder.qualified(text)) != text:
            log.info(self.finder.resolved[-1])
        return qualified

    def get_name_from_hash(self, commit: str) -> str | None:
        stack = self._by_hash(commit)
        return stack.name if stack else None

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{_EXCLUDE_START}{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return self.get_range_spec(latest_result, branch or KERAS)

    def get_hashes_from_range(self, range: str) -> list[str]:
        """The hashes of the stacks in a range, newest first, as git lists them."""
        text = range.removeprefix(_EXCLUDE_START).removesuffix("^!")
        try:
            plain, is_typed = split_backend(text)[0], not range.startswith(_EXCLUDE_START)
            has_hash = any(_HASH.fullmatch(_split_steps(end)[0]) for end in text.split(".."))
            added = self._qualified(text).removeprefix(text) if is_typed and not has_hash else ""
            if not (plain in RELEASE_TRACKS or plain in NIGHTLIES or "@" in text or "/" in text):
                text = "..".join(map(self._end_of_range, text.split("..")))
            text += added
            stacks = self.finder.select(text)
        except NoSuchNameError as error:
            raise UserError(f"no stack has the hash {error}") from None
        except DistbenchError as error:
            raise UserError(str(error)) from None
        return [stack.hash for stack in reversed(stacks[range.startswith(_EXCLUDE_START) :])]

    def _end_of_range(self, text: str) -> str:
        """The name for an end that may be a hash or have ^ or ~N. A version alone takes its track from the other."""
        return text if re.fullmatch(rf"(\d+\.\d.*|{ON_JAX})?", text) else self.stack(text).name

    def get_branch_commits(self, branch: str | None) -> list[str]:
        """The hashes of a track's stacks, newest first.

        For nightlies, commits and wheels it lists only those that were measured, so that publishing works offline.
        """
        track = branch or KERAS
        if not (track in RELEASE_TRACKS or track.removesuffix(ON_JAX) in NIGHTLIES or "@" in track):
            tracks = "; ".join([*RELEASE_TRACKS, *NIGHTLIES])
            raise UserError(f"unknown branch {branch!r} in asv.conf.json; the tracks are {tracks}")
        return [stack.hash for stack in reversed(self.finder.catalogue.track(track))]

    def get_tags(self) -> dict[str, str]:
        return {stack.name: stack.hash for stack in self.finder.catalogue.all() if stack.track}

    def get_revisions(self, commits: Iterable[str]) -> dict[str, int]:
        """Gives each commit its position on the x axis of asv's graphs. Unknown hashes come last."""
        known = [stack.hash for stack in sorted(self.finder.catalogue.all(), key=lambda stack: not stack.track)]
        wanted = set(commits)
        ordered = known + sorted(wanted.difference(known))
        return {commit: number for number, commit in enumerate(ordered) if commit in wanted}

    def get_date(self, hash: str) -> int:
        return asv_date(self.stack(hash))

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(name)


def _split_steps(name: str | None) -> tuple[str, int]:
    """A name without its trailing ^ or ~N, and the number of steps back that this stands for."""
    match = re.fullmatch(r"(.*?)(?:(\^+)|~(\d+))?", name or KERAS, re.DOTALL)
    assert match is not None
    return KERAS if match[1] == "HEAD" else match[1], len(match[2] or "") or int(match[3] or 0)


def asv_date(stack: Stack) -> int:
    """A stack's date in milliseconds since the epoch, as asv stores it."""
    return int(datetime.fromisoformat(stack.date).timestamp() * 1000)
