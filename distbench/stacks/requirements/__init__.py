"""Reads a project's requirements from its own files. The files are only parsed, never run."""
