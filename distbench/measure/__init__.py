"""The host side of measuring: the one path that `asv run`, `distbench run` and `distbench check` share."""
