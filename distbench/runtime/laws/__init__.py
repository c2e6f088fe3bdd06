"""Carries out the laws: other ways to run a training, each of which must give the result of the plain run."""
