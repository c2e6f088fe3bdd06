"""The host side of measuring: the one path that `asv run`, `distbench run` and `distbench check` share."""

# What timing spends on a check, or on each stack of a run, beyond the pairs that it owes.
TIMING_SECONDS = 40.0
