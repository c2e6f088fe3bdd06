"""The code that runs inside a stack, where only the standard library, NumPy and the stack's own packages exist.

It uses Keras's public API directly, and reaches the framework beneath Keras only through `distbench.backends`.
"""
