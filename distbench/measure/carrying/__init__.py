"""Carries a case's result to a Keras that cannot change it, in place of measuring it again."""
