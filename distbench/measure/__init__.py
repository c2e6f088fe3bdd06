"""The host side of measuring: the one path that `asv run`, `distbench run` and `distbench check` share."""

# What timing spends on a check, or on each stack of a run, beyond the pairs that it owes.
TIMING_SECONDS = 40.0

# For a plain check of the built-in quick tier, which is to end in about three minutes. Its suspects are owed their
# pairs in any case; this pays for a look at the models that show nothing.
QUICK_TIMING_SECONDS = 15.0
