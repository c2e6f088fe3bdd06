"""Turns a user's script or saved model into workloads.

A script runs once on each stack to be recorded, and again, with its slow parts taken from that recording, whenever a
training needs a new model. docs/reference/scripts.md describes what the user sees of this.
"""
