"""Errors whose message is meant for the user. The command line prints them without a traceback and exits 2."""

import errno
import re


class DistbenchError(Exception):
    """The base class of all errors that the user can fix."""


class StackError(DistbenchError):
    """A stack is unknown, the file that names it cannot be read, or it does not install or start."""


class WorkloadError(DistbenchError):
    """A workload does not load, or its settings or data are not valid."""


class RecordError(DistbenchError):
    """A stored record cannot be read."""


class NewerFormat(RecordError):
    """A record was written by a newer distbench, so this one neither reads nor overwrites it."""


class DiskFull(DistbenchError):
    """A write failed because the disk is full or the user's quota is used up."""

    ERRNOS = (errno.ENOSPC, errno.EDQUOT)

    def __init__(self, folder: object) -> None:
        super().__init__(f"the disk that holds {folder} is full. Finished results are kept; make room, and run again")


class ClusterError(DistbenchError):
    """A job cannot be submitted, or its nodes cannot work together."""


class Skip(DistbenchError):
    """A case cannot run on this machine or stack. Its verdict is `skipped`, with the message as the reason."""


def hide_credentials(text: str) -> str:
    """Masks the user name and password of every URL in `text`."""
    return re.sub(r"(?<=://)[^/\s]+@", "****@", text)
