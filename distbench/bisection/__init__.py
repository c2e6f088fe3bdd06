"""From two stacks that differ to the one release or commit between them that made the difference."""
