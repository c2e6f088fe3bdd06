"""keras-nightly and tf-nightly, as stacks."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.schema import Commit
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIRST_WITH_KERAS_3,
    FIXED_TENSORFLOW,
    KERAS_NIGHTLY,
    NIGHTLIES,
    TF_NIGHTLY,
    Stack,
    name_of,
)
from distbench.stacks import index
from distbench.stacks.git import Repository
from distbench.stacks.locks import this_machine

# A commit that is this much older than a nightly is not taken for its source, since the clone may just be out of date.
_MAX_COMMIT_AGE = timedelta(days=7)


def nightlies(track: str) -> list[Stack]:
    """The track's nightlies on the package index that this machine can install, oldest first."""
    first = (FIRST_WITH_KERAS_3 if track == TF_NIGHTLY else FIRST_RELEASE[NIGHTLIES[track]]).release
    available = index.releases(track, installable=True)
    if track == TF_NIGHTLY and this_machine().distribution.endswith("-cpu"):
        with contextlib.suppress(StackError):  # A mirror of the index may lack the CPU builds.
            available |= index.releases(f"{TF_NIGHTLY}-cpu", installable=True)
    return [
        _stack(track, version, uploaded) for version, uploaded in sorted(available.items()) if version.release >= first
    ]


def _stack(track: str, version: Version, uploaded: datetime | None) -> Stack:
    name, built = name_of({track: version}), _built_at(version) or uploaded or datetime.now(UTC)
    date = (uploaded or built).astimezone(UTC).isoformat(timespec="seconds")
    if track != KERAS_NIGHTLY:
        return Stack(name, "", "", date, track)
    commit = Commit("", date=built.astimezone(UTC).isoformat(timespec="seconds"), approximate=True)
    return Stack(name, str(version), str(FIXED_TENSORFLOW), date, track, commit)


def _built_at(version: Version) -> datetime | None:
    """The build time in a nightly's version. It ends in the date, and for Keras in the hour too."""
    if match := re.fullmatch(r"(20\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-3])?", str(version.dev)):
        year, month, day, hour = (int(each or 0) for each in match.groups())
        return datetime(year, month, 1, hour, tzinfo=UTC) + timedelta(days=day - 1)
    return None


def likely_commit(placeholder: Commit, repository: Repository) -> Commit:
    """The commit from which a Keras nightly was probably built: the main branch's newest at the time of the build.

    A nightly does not record its commit, so `placeholder` has only that time. It is returned unchanged if the
    repository has no commit that is recent enough.
    """
    built = datetime.fromisoformat(placeholder.date)
    found = repository.commit_at(built)
    return found if found and built - datetime.fromisoformat(found.date) < _MAX_COMMIT_AGE else placeholder
