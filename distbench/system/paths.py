"""Where distbench's own files are, whether it runs from a checkout or from a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def checkout_dir() -> Path | None:
    """The source checkout that distbench runs from, or None if it runs from a wheel."""
    return None if (PACKAGE / "benchmarks").is_dir() else PACKAGE.parent


def builtin_dir() -> Path:
    """The folder of the built-in workloads."""
    return (checkout_dir() or PACKAGE) / "benchmarks"
