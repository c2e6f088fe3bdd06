"""Errors whose message is meant for the user. The command line prints them without a traceback and exits 2."""


class DistbenchError(Exception):
    """Something that the user can mend."""


class StackError(DistbenchError):
    """A stack is unknown, does not install or does not start."""


class WorkloadError(DistbenchError):
    """A workload does not load, or its settings or data are not valid."""


class RecordError(DistbenchError):
    """A stored record cannot be read."""


class Skip(DistbenchError):
    """A case cannot run on this machine or stack. Its verdict is `skipped`, with the message as the reason."""
