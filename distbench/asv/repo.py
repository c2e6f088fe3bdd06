"""The catalogue as asv's repository: a track is a branch, and a stack is a commit with a tag."""

import re
from collections.abc import Iterable
from datetime import datetime

from asv.repo import NoSuchNameError, Repo
from asv.util import UserError

from distbench.core.errors import DistbenchError
from distbench.core.stack_names import FIRST_RELEASE, KERAS, NIGHTLIES, Stack
from distbench.stacks.finder import Finder

# Users' ranges hold both ends. asv builds some of its own that must leave out the start.
_AFTER = "after:"


class StackRepo(Repo):
    dvcs = "distbench"
    _default_branch = KERAS

    def __init__(self, url: str, mirror_path: str) -> None:
        try:
            self.finder = Finder()
        except DistbenchError as error:
            raise UserError(str(error)) from None

    @classmethod
    def url_match(cls, url: str) -> bool:
        return url == cls.dvcs

    def pull(self) -> None:
        """New releases come from `distbench stacks --refresh`, so that asv works offline."""

    def _by_hash(self, text: str) -> Stack | None:
        return self.finder.with_hash(text) if re.fullmatch(r"[0-9a-f]{6,40}", text) else None

    def stack(self, name: str | None) -> Stack:
        """From a stack's name or hash, or a track's name; ^ or ~N goes back along the track."""
        match = re.fullmatch(r"(.*?)(?:(\^+)|~(\d+))?", name or KERAS, re.DOTALL)
        assert match is not None
        text = KERAS if match[1] == "HEAD" else match[1]
        try:
            known = self.finder.track(text)[-1] if text in FIRST_RELEASE else self._by_hash(text)
            stack = known or self.finder.find(text)
            back = len(match[2] or "") or int(match[3] or 0)
            if back and stack.source and stack.commit:
                return self.finder.find(f"{stack.source}@{stack.commit.hash}~{back}")
            line = self.finder.track(stack.track) if stack.track and back else [stack]
        except DistbenchError as error:
            # A hash may be that of a result from another machine's catalogue, which asv can still compare.
            raise (NoSuchNameError(text) if re.fullmatch("[0-9a-f]+", text) else UserError(str(error))) from None
        place = [each.name for each in line].index(stack.name)
        if place < back:
            raise UserError(f"{stack.name} has no stack that far before it")
        return line[place - back]

    def get_hash_from_name(self, name: str | None) -> str:
        return self.stack(name).hash

    def get_hash_from_parent(self, name: str) -> str:
        return self.stack(f"{name}^").hash

    def get_name_from_hash(self, commit: str) -> str | None:
        stack = self._by_hash(commit)
        return stack.name if stack else None

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{_AFTER}{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return self.get_range_spec(latest_result, branch or KERAS)

    def get_hashes_from_range(self, range: str) -> list[str]:
        """Newest first, as git lists them."""
        text = range.removeprefix(_AFTER).removesuffix("^!")
        try:
            if not (text in FIRST_RELEASE or text in NIGHTLIES or "@" in text or "/" in text):
                ends = text.split("..")
                text = "..".join(end if re.fullmatch(r"(\d+\.\d.*)?", end) else self.stack(end).name for end in ends)
            stacks = self.finder.select(text)
        except NoSuchNameError as error:
            raise UserError(f"no stack has the hash {error}") from None
        except DistbenchError as error:
            raise UserError(str(error)) from None
        return [stack.hash for stack in reversed(stacks[range.startswith(_AFTER) :])]

    def get_branch_commits(self, branch: str | None) -> list[str]:
        """Of nightlies, commits and wheels, those that were measured, so that publishing works offline."""
        track = branch or KERAS
        if not (track in FIRST_RELEASE or track in NIGHTLIES or "@" in track):
            tracks = ", ".join([*FIRST_RELEASE, *NIGHTLIES])
            raise UserError(f"unknown branch {branch!r} in asv.conf.json; the tracks are {tracks}")
        return [stack.hash for stack in reversed(self.finder.catalogue.track(track))]

    def get_tags(self) -> dict[str, str]:
        return {stack.name: stack.hash for stack in self.finder.catalogue.all() if stack.track}

    def get_revisions(self, commits: Iterable[str]) -> dict[str, int]:
        known = [stack.hash for stack in sorted(self.finder.catalogue.all(), key=lambda stack: not stack.track)]
        wanted = set(commits)
        line = known + sorted(wanted.difference(known))
        return {commit: number for number, commit in enumerate(line) if commit in wanted}

    def get_date(self, hash: str) -> int:
        return asv_date(self.stack(hash))

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(name)


def asv_date(stack: Stack) -> int:
    return int(datetime.fromisoformat(stack.date).timestamp() * 1000)
