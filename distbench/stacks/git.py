"""Reads a git repository. A user's clone is never written to, not even its index; a URL is mirrored in the cache."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from distbench.core.errors import StackError, hide_credentials
from distbench.core.schema import Commit
from distbench.system.cache import cache_dir
from distbench.system.files import locked

# These are not passed on to git. When distbench runs in a git hook, they point to the hook's own repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_READ_ONLY_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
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


def git(folder: Path, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    """Runs git in `folder` with that input and these extra environment variables, and returns its output."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    command = ["git", *(f for each in _SETTINGS for f in ("-c", each)), "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, env=environment | _READ_ONLY_VARIABLES | dict(variables or {}), input=given, capture_output=True
        )
    except FileNotFoundError:
        raise StackError("this needs git, which is not on PATH") from None
    if done.returncode:
        raise StackError(f"git says: {hide_credentials(done.stderr.decode(errors='replace').strip())}")
    return done.stdout


class Repository:
    """A git repository, given as a local folder or as a URL."""

    def __init__(self, location: str, *, fetch: bool = True) -> None:
        """A URL is mirrored in the cache. With `fetch=False`, an existing mirror is not updated."""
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

    def _output_or_empty(self, *arguments: str) -> str:
        """The output of a git command, or an empty string if it fails."""
        try:
            return git(self.folder, *arguments).decode(errors="replace").strip()
        except StackError:
            return ""

    def find(self, ref: str) -> str | None:
        """The hash of the commit that `ref` names, or None. A branch that exists only as origin/REF is found too.

        As for `git checkout`, A...B is the merge base of the two, and a side that is left out is HEAD.
        """
        if "..." in ref:
            sides = [self.find(each or "HEAD") for each in ref.split("...", 1)]
            return (all(sides) and self._output_or_empty("merge-base", *map(str, sides))) or None
        command = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        return (
            self._output_or_empty(*command, f"{ref}^{{commit}}")
            or self._output_or_empty(*command, f"origin/{ref}^{{commit}}")
            or None
        )

    def resolve(self, ref: str) -> str:
        """Like `find`, but an unknown ref is an error."""
        if found := self.find(ref):
            return found
        missing = next((each for each in ref.split("...", 1) if each and not self.find(each)), None)
        problem = f"commit, branch or tag named {missing!r}" if missing else f"merge base for {ref!r}"
        is_shallow = self._output_or_empty("rev-parse", "--is-shallow-repository") == "true"
        remedy = "; it is a shallow clone, so try `git fetch --unshallow`" if is_shallow else ""
        raise StackError(f"{self} has no {problem}{remedy}")

    def log(self, *revisions: str) -> list[Commit]:
        """The commits that `git log` selects with these arguments, following first parents only, oldest first."""
        log_format = "--format=%H%x00%P%x00%ct%x00%s"
        text = git(self.folder, "log", "--first-parent", "--reverse", "--encoding=UTF-8", log_format, *revisions, "--")
        url_prefix = self._commit_url_prefix()
        commits = []
        for line in filter(None, text.decode(errors="replace").split("\n")):
            digest, parents, seconds, subject = line.split("\0", 3)
            date = datetime.fromtimestamp(int(seconds), UTC).isoformat()
            subject = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", subject)
            commits.append(Commit(digest, subject, date, parents.partition(" ")[0], url_prefix and url_prefix + digest))
        return commits

    def commit(self, ref: str) -> Commit:
        return self.log("-1", self.resolve(ref))[0]

    def commit_at(self, moment: datetime) -> Commit | None:
        """The main branch's newest commit at that time, marked as approximate."""
        tips = self.main_tips()
        found = [each for tip in tips for each in self.log("-1", f"--before={moment.isoformat()}", tip)]
        return replace(max(found, key=lambda each: each.date), approximate=True) if found else None

    def depth(self, commit: str) -> int:
        """The number of commits along the first parents of `commit`, itself included."""
        return int(git(self.folder, "rev-list", "--count", "--first-parent", commit, "--"))

    def is_cut_off(self, commit: str) -> bool:
        """Whether the clone lacks some of the commits that `depth` would count, as a shallow one does."""
        oldest = self._output_or_empty("rev-list", "--first-parent", "--max-parents=0", commit, "--")
        return "\nparent " in self._output_or_empty("cat-file", "commit", oldest).partition("\n\n")[0]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self._output_or_empty("merge-base", commit, of) == commit

    def main_branch(self) -> str:
        """The name of the origin's default branch, or else master, main or the branch that is checked out."""
        remote = self._output_or_empty("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
        names = (remote, "master", "main", self._output_or_empty("symbolic-ref", "--short", "HEAD"))
        return next((name for name in names if name and self.find(name)), "HEAD")

    def main_tips(self) -> list[str]:
        """The hashes at the tips of the local main branch and of the origin's, which may differ."""
        name = self.main_branch()
        return list(dict.fromkeys(filter(None, map(self.find, (name, f"origin/{name}")))))

    def main_line(self) -> set[str]:
        """The hashes of the commits along the main branch's first parents."""
        return set(self._output_or_empty("rev-list", "--first-parent", *self.main_tips(), "--").split())

    def branch_of(self, commit: str) -> str:
        """The name of the nearest branch that contains `commit`, or else of the nearest tag.

        It is "merged" if that reaches the commit only through a merge, and "detached" if there is none.
        """
        for refs in (("--refs=refs/heads/*", "--refs=refs/remotes/*", "--exclude=*/HEAD"), ("--tags",)):
            name = self._output_or_empty("name-rev", "--name-only", "--no-undefined", *refs, commit).removesuffix("^0")
            if name:
                return "merged" if "^" in name else re.sub(r"^(remotes/[^/]+|tags)/|~\d+$", "", name)
        return "detached"

    def is_branch(self, name: str) -> bool:
        return any(self.find(f"refs/{kind}/{name}") for kind in ("heads", "remotes", "remotes/origin"))

    def export(self, commit: str, folder: Path) -> None:
        """Writes a commit's files into `folder` as a checkout would. `git archive` may omit or alter some."""
        git_dir = Path(self._output_or_empty("rev-parse", "--absolute-git-dir"))
        with tempfile.TemporaryDirectory(prefix="distbench-") as temporary:
            variables = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{temporary}/index"}
            git(folder, "read-tree", commit, variables=variables)
            git(folder, "checkout-index", "--all", variables=variables)

    def is_dirty(self) -> bool:
        return bool(self._output_or_empty("status", "--porcelain", "--untracked-files=normal"))

    def work_files(self) -> list[Path]:
        """The files that would be in a commit of all changes, relative to the work tree."""
        listed = git(self.folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = {Path(os.fsdecode(name)) for name in listed.split(b"\0") if name}
        return sorted(path for path in paths if (self.folder / path).is_file())

    def _commit_url_prefix(self) -> str:
        """The web address of a commit without its hash, or an empty string if the repository is not on GitHub."""
        origin = self.location if is_url(self.location) else self._output_or_empty("config", "remote.origin.url")
        match = re.search(r"(?:^|[/@])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin)
        return f"https://github.com/{match[1]}/commit/" if match else ""


def is_repository(folder: Path) -> bool:
    """Whether `folder` is the root of a work tree or a bare repository."""
    return (folder / ".git").exists() or ((folder / "objects").is_dir() and (folder / "HEAD").is_file())


def _mirror(url: str, *, fetch: bool) -> Path:
    """The folder of the URL's bare clone in the cache. It is cloned if it is missing, or else updated if `fetch`."""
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


def read_blobs(folder: Path, hashes: list[str]) -> list[bytes]:
    """The contents of some files in the repository in `folder`, given their hashes."""
    output, blobs = io.BytesIO(git(folder, "cat-file", "--batch", given="\n".join(hashes).encode())), []
    for digest in hashes:
        if not (size := output.readline().split()[-1]).isdigit():
            raise StackError(f"the repository in {folder} lacks the file {digest}")
        blobs.append(output.read(int(size) + 1)[:-1])
    return blobs
