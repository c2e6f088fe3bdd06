"""Reads a git repository. A user's clone is never written to, not even its index; a URL is mirrored in the cache."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from distbench.core.errors import StackError
from distbench.core.schema import Commit
from distbench.stacks.index import hide_credentials
from distbench.system.cache import cache_dir
from distbench.system.files import locked

# A hook that runs distbench has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_READING_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
_SETTINGS = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "log.showSignature=false",
)
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z+]*://|[\w.-]+@[\w.-]+:", text))


def git(folder: Path, *arguments: str, **variables: str) -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    command = ["git", *(f for each in _SETTINGS for f in ("-c", each)), "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, env=environment | _READING_ONLY | variables, stdin=subprocess.DEVNULL, capture_output=True
        )
    except FileNotFoundError:
        raise StackError("this needs git, which is not on PATH") from None
    if done.returncode:
        raise StackError(f"git says: {hide_credentials(done.stderr.decode(errors='replace').strip())}")
    return done.stdout


class Repository:
    def __init__(self, location: str, *, fetch: bool = True) -> None:
        """Without `fetch`, a mirror that is already there is used as it stands."""
        if is_url(location):
            self.location, self.folder = location, _mirror(location, fetch=fetch)
            return
        self.folder = Path(location).expanduser().resolve()
        self.location = str(self.folder)
        if not self.folder.is_dir():
            raise StackError(f"the repository {location} does not exist")
        if not is_repository(self.folder):
            raise StackError(f"{location} is not a git repository")

    def __str__(self) -> str:
        return hide_credentials(self.location)

    def _ask(self, *arguments: str) -> str:
        """Empty where git has no answer."""
        try:
            return git(self.folder, *arguments).decode(errors="replace").strip()
        except StackError:
            return ""

    def find(self, ref: str) -> str | None:
        """A branch that a clone knows only from its origin counts too."""
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        return self._ask(*asked, f"{ref}^{{commit}}") or self._ask(*asked, f"origin/{ref}^{{commit}}") or None

    def resolve(self, ref: str) -> str:
        if found := self.find(ref):
            return found
        raise StackError(f"{self} has no commit, branch or tag named {ref!r}")

    def log(self, *revisions: str) -> list[Commit]:
        """Along first parents, oldest first."""
        form = "--format=%H%x00%P%x00%ct%x00%s"
        text = git(self.folder, "log", "--first-parent", "--reverse", "--encoding=UTF-8", form, *revisions, "--")
        address = self._address()
        commits = []
        for line in filter(None, text.decode(errors="replace").split("\n")):
            digest, parents, seconds, subject = line.split("\0", 3)
            date = datetime.fromtimestamp(int(seconds), UTC).isoformat()
            subject = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", subject)
            commits.append(Commit(digest, subject, date, parents.partition(" ")[0], address and address + digest))
        return commits

    def commit(self, ref: str) -> Commit:
        return self.log("-1", self.resolve(ref))[0]

    def commit_at(self, moment: datetime) -> Commit | None:
        """The main branch's newest at that time."""
        tips = self.main_tips()
        found = [each for tip in tips for each in self.log("-1", f"--before={moment.isoformat()}", tip)]
        return replace(max(found, key=lambda each: each.date), approximate=True) if found else None

    def depth(self, commit: str) -> int:
        return int(git(self.folder, "rev-list", "--count", "--first-parent", commit, "--"))

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self._ask("merge-base", commit, of) == commit

    def main_branch(self) -> str:
        remote = self._ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
        names = (remote, "master", "main", self._ask("symbolic-ref", "--short", "HEAD"))
        return next((name for name in names if name and self.find(name)), "HEAD")

    def main_tips(self) -> list[str]:
        name = self.main_branch()
        return list(dict.fromkeys(filter(None, map(self.find, (name, f"origin/{name}")))))

    def main_line(self) -> set[str]:
        return set(self._ask("rev-list", "--first-parent", *self.main_tips(), "--").split())

    def branch_of(self, commit: str) -> str:
        """The nearest branch, or else tag, that has it on its own line."""
        for refs in (("--refs=refs/heads/*", "--refs=refs/remotes/*", "--exclude=*/HEAD"), ("--tags",)):
            name = self._ask("name-rev", "--name-only", "--no-undefined", *refs, commit).removesuffix("^0")
            if name:
                return "merged" if "^" in name else re.sub(r"^(remotes/[^/]+|tags)/|~\d+$", "", name)
        return "detached"

    def is_branch(self, name: str) -> bool:
        return any(self.find(f"refs/{kind}/{name}") for kind in ("heads", "remotes", "remotes/origin"))

    def export(self, commit: str, folder: Path) -> None:
        """Its files as a checkout has them, which `git archive` need not give."""
        home = Path(self._ask("rev-parse", "--absolute-git-dir"))
        with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
            places = {"GIT_DIR": str(home), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{temporary}/index"}
            git(folder, "read-tree", commit, **places)
            git(folder, "checkout-index", "--all", **places)

    def is_dirty(self) -> bool:
        return bool(self._ask("status", "--porcelain", "--untracked-files=normal"))

    def work_files(self) -> list[Path]:
        """Those that a commit of everything would hold, relative to the work tree."""
        listed = git(self.folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = {Path(os.fsdecode(name)) for name in listed.split(b"\0") if name}
        return sorted(path for path in paths if (self.folder / path).is_file())

    def _address(self) -> str:
        """Where its commits can be read, if it is on GitHub."""
        origin = self.location if is_url(self.location) else self._ask("config", "remote.origin.url")
        match = re.search(r"(?:^|[/@])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin)
        return f"https://github.com/{match[1]}/commit/" if match else ""


def is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() or ((folder / "objects").is_dir() and (folder / "HEAD").is_file())


def _mirror(url: str, *, fetch: bool) -> Path:
    folder = cache_dir() / "repositories" / hashlib.sha256(url.encode()).hexdigest()[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(Path(f"{folder}.lock")):
        try:
            if not folder.is_dir():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                git(folder.parent, "clone", "--bare", "--quiet", "--", url, str(partial))
                partial.replace(folder)
            elif fetch:
                git(folder, "fetch", "--quiet", "--prune", "origin", *_BRANCHES_AND_TAGS)
        except StackError as error:
            raise StackError(f"cannot fetch {hide_credentials(url)}: {error}") from None
    return folder
