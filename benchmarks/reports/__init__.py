"""The models of the bug reports that distbench started from, on data that ships with it."""
