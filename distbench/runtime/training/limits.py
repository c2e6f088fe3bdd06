"""How much of a workload's input is read before it is taken to be endless."""

from distbench.core.errors import WorkloadError

# Input of unknown length that yields more than this is taken to be endless.
MAX_DATASET_BYTES = 4 * 2**30
MAX_DATASET_EXAMPLES = 20_000_000


def too_long(method: str, count: int, size: int, steps_option: str) -> WorkloadError:
    """The error for input that has exceeded a limit, after `count` examples and `size` bytes."""
    return WorkloadError(
        f"{method} returned a dataset that is still going after {count:,} examples and "
        f"{size / 2**30:.1f} GiB; take() a part of it, or give fit_options a {steps_option!r}"
    )
