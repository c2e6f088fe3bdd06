"""Stacks: their names, the catalogue, locks, installs, and their view in asv."""
