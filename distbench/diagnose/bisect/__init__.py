"""Finds the one release or commit between two stacks that made them differ."""
