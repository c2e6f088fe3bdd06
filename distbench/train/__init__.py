"""Runs inside a stack, on the standard library, NumPy and the stack alone.

This is the only package that imports TensorFlow or Keras. The host imports a few modules that need neither.
"""
